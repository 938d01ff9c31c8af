/* The device side of sim2wire's wire protocol, version 1. It is C99, with no allocation or libc.
 *
 * Call these functions from one thread, and never from an interrupt. If a callback hangs, this code
 * can't put the outputs in their safe state, so your program must also use a hardware watchdog.
 */
#ifndef S2W_CORE_H
#define S2W_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define S2W_LONGEST_TEXT 48

/* A channel's kind, an actuator's safe state, and the device's status. */
enum { S2W_VALUE, S2W_ENCODER, S2W_EFFORT, S2W_POSITION };
enum { S2W_OFF, S2W_BRAKE, S2W_HOLD };
enum { S2W_BOOTED, S2W_ARMED, S2W_STOPPED, S2W_WATCHDOG, S2W_EMERGENCY_STOP };

typedef union {
  int32_t counts; /* for an encoder: counts since the board was reset */
  float value;    /* for any other channel: the value in that channel's unit */
  uint32_t bits;
} s2w_reading;

typedef struct {
  uint8_t kind, safe;
  float low, high, resolution;
  const char *name, *unit;
} s2w_channel;

/* A robot's description and buffers. `sim2wire firmware` generates this in robot.h. */
typedef struct {
  const char *name, *identity;
  uint32_t period_us, watchdog_us;
  uint16_t sensors, actuators;
  const s2w_channel *channels; /* the sensors, and then the actuators */
  s2w_reading *readings;       /* one for each channel */
  float *commands;             /* one for each actuator */
  uint8_t *request, *reply;
  uint16_t request_size;
} s2w_robot;

/* Your callback that writes each sensor's reading. While the device is stopped, it must also write
 * each position actuator's measured position, at readings[SENSORS + the actuator's index]. */
typedef void s2w_sense(s2w_reading *readings);
/* Your callback that applies one command to each actuator. If `commands` is NULL, it must put every
 * actuator in its safe state. */
typedef void s2w_drive(const float *commands);

/* The functions that the core needs from the board. */
typedef struct {
  s2w_sense *sense;
  s2w_drive *drive;
  void (*send)(uint8_t byte);
  uint32_t (*now_us)(void); /* the time in microseconds, which may wrap around */
} s2w_port;

/* The core's state. `s2w_begin` initialises it. */
typedef struct {
  const s2w_robot *robot;
  s2w_port port;
  uint8_t status;
  /* pressed: the emergency stop is pressed. driving: a command has been applied since arming.
   * answerable: the host may still respond to the latest reading, with an ARM or a COMMAND. */
  bool pressed, driving, answerable;
  bool host_is_new; /* Set by each HELLO. Clear it yourself, to print something once for each host. */
  uint16_t token, reading_number;
  uint32_t read_at_us, fed_at_us;
  uint8_t last_type;
  uint16_t last_sequence;
  /* The state of the COBS decoder, for the frame that is being received. */
  uint16_t length;
  uint8_t run_left;
  bool zero_owed, overflowed;
} s2w_device;

/* Starts the device disarmed, with the actuators in their safe state. */
void s2w_begin(s2w_device *device, const s2w_robot *robot, s2w_port port);
/* Checks the command watchdog and the emergency stop. Call this often. */
void s2w_poll(s2w_device *device, bool emergency_stop);
/* Takes one byte from the host, and handles the request if that byte completes a frame. */
void s2w_receive(s2w_device *device, uint8_t byte);
/* Shows a line on the host, truncated to S2W_LONGEST_TEXT bytes. Framing adds 10 more bytes. */
void s2w_print(const s2w_device *device, const char *text);

#ifdef __cplusplus
}
#endif
#endif
