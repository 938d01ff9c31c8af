/* The device's side of sim2wire's wire protocol, version 1. C99, with no allocation and no libc.
 *
 * Call its functions from one thread, and never from an interrupt. It can't make the outputs safe
 * while a callback hangs, so whatever runs it must also feed a hardware watchdog.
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

enum { S2W_VALUE, S2W_ENCODER, S2W_EFFORT, S2W_POSITION };
enum { S2W_OFF, S2W_BRAKE, S2W_HOLD };
enum { S2W_BOOTED, S2W_ARMED, S2W_STOPPED, S2W_WATCHDOG, S2W_EMERGENCY_STOP };

typedef union {
  int32_t counts; /* an encoder's, from wherever it stood at reset */
  float value;    /* any other channel's, in its unit */
  uint32_t bits;
} s2w_reading;

typedef struct {
  uint8_t kind, safe;
  float low, high, resolution;
  const char *name, *unit;
} s2w_channel;

/* `sim2wire firmware` writes one of these into robot.h, with memory of the right size. */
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

/* Fill in each sensor. While stopped, also say where each position actuator is. */
typedef void s2w_sense(s2w_reading *readings);
/* Apply a command for each actuator, or put each in its safe state if `commands` is NULL. */
typedef void s2w_drive(const float *commands);

typedef struct {
  s2w_sense *sense;
  s2w_drive *drive;
  void (*send)(uint8_t byte);
  uint32_t (*now_us)(void); /* may wrap */
} s2w_port;

typedef struct {
  const s2w_robot *robot;
  s2w_port port;
  uint8_t status;
  bool pressed, driving, answerable;
  bool host_is_new; /* Set by each HELLO. Clear it yourself, to print something once for each host. */
  uint16_t token, reading_number;
  uint32_t read_at_us, fed_at_us;
  uint8_t last_type;
  uint16_t last_sequence;
  /* The frame that is arriving. */
  uint16_t length;
  uint8_t run_left;
  bool zero_owed, overflowed;
} s2w_device;

/* Puts the actuators in their safe state, disarmed. */
void s2w_begin(s2w_device *device, const s2w_robot *robot, s2w_port port);
/* Call often: it runs the watchdog and the emergency stop. */
void s2w_poll(s2w_device *device, bool emergency_stop);
void s2w_receive(s2w_device *device, uint8_t byte);
/* Shows a line on the host, cut to S2W_LONGEST_TEXT bytes. Its frame is 10 bytes longer. */
void s2w_print(const s2w_device *device, const char *text);

#ifdef __cplusplus
}
#endif
#endif
