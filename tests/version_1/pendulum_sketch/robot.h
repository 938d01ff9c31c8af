/* Written by `sim2wire firmware` from the robot's description. To change it, run that again. */
#ifndef ROBOT_H
#define ROBOT_H

#include "s2w_core.h"

#define ROBOT_BAUD 500000UL

enum { SENSOR_arm, SENSOR_pendulum, SENSORS };
enum { ACTUATOR_motor, ACTUATORS };

static const s2w_channel robot_channels[] = {
    {S2W_ENCODER, S2W_OFF, -6.300000191e+00f, 6.300000191e+00f, 3.067961661e-03f, "arm", "rad"},
    {S2W_ENCODER, S2W_OFF, -3.150000095e+00f, 3.150000095e+00f, 3.067961661e-03f, "pendulum", "rad"},
    {S2W_EFFORT, S2W_BRAKE, -4.000000000e+00f, 4.000000000e+00f, 0.000000000e+00f, "motor", "V"},
};
static s2w_reading robot_readings[3];
static float robot_commands[1];
static uint8_t robot_request[15], robot_reply[41];

static const s2w_robot ROBOT = {
    "furuta", "afcf7d0ba3e8",
    20000UL, 100000UL, /* the period and the watchdog, in microseconds */
    SENSORS, ACTUATORS, robot_channels,
    robot_readings, robot_commands, robot_request, robot_reply, sizeof robot_request,
};

#endif
