#include "s2w_core.h"

enum { HELLO = 1, CHANNEL, READ, ARM, COMMAND, STOP, REPLY = 0x80, TEXT = 0xFE };
enum { VERSION = 1, HEADER_BYTES = 3, CRC_BYTES = 4, LONGEST_RUN = 254, FRESH_PERIODS = 2 };
#define FLOAT_EXPONENT UINT32_C(0x7F800000)
static const s2w_reading UNKNOWN = {.bits = UINT32_C(0x7FC00000)}; /* NaN */

/* Reading and writing little-endian values */

static uint16_t get16(const uint8_t *at) { return (uint16_t)(at[0] | (uint16_t)at[1] << 8); }

static uint32_t get32(const uint8_t *at) { return get16(at) | (uint32_t)get16(at + 2) << 16; }

static uint8_t *put16(uint8_t *at, uint16_t value) {
  *at++ = (uint8_t)value;
  *at++ = (uint8_t)(value >> 8);
  return at;
}

static uint8_t *put32(uint8_t *at, uint32_t value) {
  return put16(put16(at, (uint16_t)value), (uint16_t)(value >> 16));
}

static uint8_t *put_float(uint8_t *at, float value) {
  s2w_reading number;
  number.value = value;
  return put32(at, number.bits);
}

static uint8_t *put_text(uint8_t *at, const char *text) {
  while ((*at++ = (uint8_t)*text++)) {
  }
  return at;
}

/* Frames */

static uint32_t crc32(const uint8_t *at, const uint8_t *end) {
  uint32_t crc = UINT32_MAX;
  while (at < end) {
    crc ^= *at++;
    for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ UINT32_C(0xEDB88320) : crc >> 1;
  }
  return ~crc;
}

/* Appends a CRC and sends the frame, COBS-encoded. There must be room for the CRC at `end`. */
static void send_frame(const s2w_device *device, const uint8_t *at, uint8_t *end) {
  void (*send)(uint8_t) = device->port.send;
  end = put32(end, crc32(at, end));
  send(0);
  for (;;) {
    uint8_t run = 0;
    while (run < LONGEST_RUN && at + run < end && at[run]) run++;
    send((uint8_t)(run + 1));
    for (uint8_t sent = 0; sent < run; sent++) send(*at++);
    if (run == LONGEST_RUN) continue;
    if (at == end) break;
    at++; /* Skip the zero that the code byte stands for. */
  }
  send(0);
}

void s2w_print(const s2w_device *device, const char *text) {
  uint8_t body[HEADER_BYTES + S2W_LONGEST_TEXT + CRC_BYTES], *end = put16(body + 1, 0);
  body[0] = TEXT;
  while (*text && end < body + HEADER_BYTES + S2W_LONGEST_TEXT) *end++ = (uint8_t)*text++;
  send_frame(device, body, end);
}

/* Arming and stopping */

static void disarm(s2w_device *device, uint8_t status) {
  const s2w_robot *robot = device->robot;
  device->status = status;
  device->driving = false;
  device->port.drive(NULL);
  for (uint16_t index = 0; index < robot->actuators; index++) {
    const s2w_channel *channel = &robot->channels[robot->sensors + index];
    if (channel->kind == S2W_EFFORT) {
      robot->commands[index] = 0;
    } else if (channel->safe != S2W_HOLD || status == S2W_BOOTED) {
      /* The position is unknown. A guess would make the actuator jump on its first command. */
      robot->commands[index] = UNKNOWN.value;
    }
  }
}

static void stop(s2w_device *device) {
  if (device->status == S2W_ARMED) disarm(device, S2W_STOPPED);
}

static void watch_the_time(s2w_device *device, uint32_t now_us) {
  uint32_t watchdog_us = device->robot->watchdog_us;
  if (device->status == S2W_ARMED && now_us - device->fed_at_us >= watchdog_us) {
    disarm(device, S2W_WATCHDOG);
  }
  /* Expire an old reading, or it would look fresh again when the clock wraps around. */
  if (now_us - device->read_at_us > watchdog_us) device->answerable = false;
}

/* The host may respond to each reading only once, and only while it is the latest and is fresh. */
static bool claim_reading(s2w_device *device, uint16_t number) {
  if (!device->answerable || number != device->reading_number) return false;
  device->answerable = false;
  return true;
}

static uint16_t arm(s2w_device *device, uint16_t reading_number, uint32_t now_us) {
  if (!claim_reading(device, reading_number) || device->status == S2W_EMERGENCY_STOP) return 0;
  disarm(device, S2W_ARMED);
  device->fed_at_us = now_us;
  if (++device->token == 0) device->token = 1;
  return device->token;
}

static void command(s2w_device *device, const uint8_t *payload, uint32_t now_us) {
  const s2w_robot *robot = device->robot;
  const uint8_t *values = payload + 4;
  if (device->status != S2W_ARMED || get16(payload) != device->token) return;
  if (now_us - device->read_at_us > FRESH_PERIODS * robot->period_us) return;
  /* Reject NaN and infinity by their bits. -ffast-math removes any other test for NaN, and the
   * clamp below would let NaN through. */
  for (uint16_t index = 0; index < robot->actuators; index++) {
    if ((get32(values + 4 * index) & FLOAT_EXPONENT) == FLOAT_EXPONENT) return;
  }
  if (!claim_reading(device, get16(payload + 2))) return;
  for (uint16_t index = 0; index < robot->actuators; index++) {
    const s2w_channel *channel = &robot->channels[robot->sensors + index];
    s2w_reading asked;
    asked.bits = get32(values + 4 * index);
    if (asked.value < channel->low) asked.value = channel->low;
    if (asked.value > channel->high) asked.value = channel->high;
    robot->commands[index] = asked.value;
  }
  device->fed_at_us = now_us;
  device->driving = true;
  device->port.drive(robot->commands);
}

/* Replies */

static uint8_t *put_identity(uint8_t *at, const s2w_robot *robot) {
  *at++ = VERSION;
  *at++ = 0; /* neither simulated nor in lockstep */
  at = put32(put32(at, robot->period_us), robot->watchdog_us);
  at = put16(put16(at, robot->sensors), robot->actuators);
  return put_text(put_text(at, robot->name), robot->identity);
}

static uint8_t *put_channel(uint8_t *at, const s2w_channel *channel) {
  *at++ = channel->kind;
  *at++ = channel->safe;
  at = put_float(put_float(put_float(at, channel->low), channel->high), channel->resolution);
  return put_text(put_text(at, channel->name), channel->unit);
}

static uint8_t *put_reading(uint8_t *at, s2w_device *device, uint32_t now_us) {
  const s2w_robot *robot = device->robot;
  s2w_reading *applied = robot->readings + robot->sensors;
  for (uint16_t index = 0; index < robot->actuators; index++) {
    applied[index].value = robot->commands[index];
  }
  device->port.sense(robot->readings);
  device->read_at_us = now_us;
  device->answerable = true;
  at = put32(put16(at, ++device->reading_number), now_us);
  *at++ = device->status;
  for (uint16_t index = 0; index < robot->sensors; index++) {
    at = put32(at, robot->readings[index].bits);
  }
  for (uint16_t index = 0; index < robot->actuators; index++) {
    at = put_float(at, device->driving ? robot->commands[index] : applied[index].value);
  }
  return at;
}

/* Handles a request, and writes its reply at `at`. Returns the reply's end, or NULL for no reply. */
static uint8_t *answer(s2w_device *device, uint8_t type, const uint8_t *payload, uint16_t length,
                       uint8_t *at) {
  const s2w_robot *robot = device->robot;
  uint32_t now_us = device->port.now_us();
  watch_the_time(device, now_us);
  if (type == HELLO && length == 0) {
    stop(device); /* A new host doesn't know what the previous one left running. */
    if (device->status == S2W_EMERGENCY_STOP && !device->pressed) device->status = S2W_STOPPED;
    device->host_is_new = true;
    return put_identity(at, robot);
  }
  if (type == CHANNEL && length == 2 && get16(payload) < robot->sensors + robot->actuators) {
    return put_channel(at, &robot->channels[get16(payload)]);
  }
  if (type == READ && length == 0) return put_reading(at, device, now_us);
  if (type == ARM && length == 2) return put16(at, arm(device, get16(payload), now_us));
  if (type == COMMAND && length == 4 + 4 * robot->actuators) command(device, payload, now_us);
  if (type == STOP && length == 0) {
    stop(device);
    return at;
  }
  return NULL;
}

static void handle_frame(s2w_device *device, uint16_t length) {
  const uint8_t *body = device->robot->request;
  uint8_t *reply = device->robot->reply, *end;
  if (length < HEADER_BYTES + CRC_BYTES) return;
  length = (uint16_t)(length - CRC_BYTES);
  if (crc32(body, body + length) != get32(body + length)) return;
  if (body[0] == device->last_type && get16(body + 1) == device->last_sequence) return;
  device->last_type = body[0];
  device->last_sequence = get16(body + 1);
  reply[0] = body[0] | REPLY;
  end = put16(reply + 1, device->last_sequence);
  end = answer(device, body[0], body + HEADER_BYTES, (uint16_t)(length - HEADER_BYTES), end);
  if (end) send_frame(device, reply, end);
}

/* The functions that the board calls */

static void keep(s2w_device *device, uint8_t byte) {
  if (device->length == device->robot->request_size) device->overflowed = true;
  if (!device->overflowed) device->robot->request[device->length++] = byte;
}

void s2w_receive(s2w_device *device, uint8_t byte) {
  if (byte == 0) {
    if (!device->overflowed && device->run_left == 0) handle_frame(device, device->length);
    device->length = device->run_left = 0;
    device->zero_owed = device->overflowed = false;
  } else if (device->run_left) {
    keep(device, byte);
    device->run_left--;
  } else { /* a COBS code byte, which gives the distance to the next code byte */
    if (device->zero_owed) keep(device, 0);
    device->run_left = (uint8_t)(byte - 1);
    device->zero_owed = device->run_left < LONGEST_RUN;
  }
}

void s2w_poll(s2w_device *device, bool emergency_stop) {
  device->pressed = emergency_stop;
  if (emergency_stop && device->status != S2W_EMERGENCY_STOP) disarm(device, S2W_EMERGENCY_STOP);
  watch_the_time(device, device->port.now_us());
}

void s2w_begin(s2w_device *device, const s2w_robot *robot, s2w_port port) {
  *device = (s2w_device){.robot = robot, .port = port};
  disarm(device, S2W_BOOTED);
}
