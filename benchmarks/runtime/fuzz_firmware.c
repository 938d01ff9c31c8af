/* libFuzzer's target for the C core. `make fuzz-firmware` builds and runs it.
 *
 * An input is a list of steps: a byte that says what to do, a length, and that many bytes, which go
 * in raw or as the body of a valid frame. */
#include <assert.h>
#include <string.h>

#include "../../firmware/src/s2w_core.c"
#include "robot.h"

static s2w_device device, framer;
static uint32_t clock_us;
static bool driving;

static void sense(s2w_reading *readings) { readings[0].counts = (int32_t)clock_us; }
static void discard(uint8_t byte) { (void)byte; }
static void deliver(uint8_t byte) { s2w_receive(&device, byte); }
static uint32_t now_us(void) { return clock_us; }

static void drive(const float *commands) {
  driving = commands;
  for (int index = 0; commands && index < ACTUATORS; index++) {
    const s2w_channel *channel = &robot_channels[SENSORS + index];
    assert(channel->low <= commands[index] && commands[index] <= channel->high);
    assert(device.status == S2W_ARMED && !device.pressed);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  clock_us = UINT32_MAX - 50000;
  framer.port.send = deliver;
  s2w_begin(&device, &ROBOT, (s2w_port){sense, drive, discard, now_us});
  while (size >= 2) {
    uint8_t how = data[0], body[255 + CRC_BYTES];
    size_t length = data[1] < size - 2 ? data[1] : size - 2;
    memcpy(body, data + 2, length);
    data += 2 + length;
    size -= 2 + length;
    clock_us += (how >> 2) * 2000u;
    s2w_poll(&device, (how & 3) == 3);
    assert(!driving || clock_us - device.fed_at_us < ROBOT.watchdog_us);
    if (how & 1) {
      for (size_t at = 0; at < length; at++) deliver(body[at]);
    } else {
      send_frame(&framer, body, body + length);
    }
  }
  return 0;
}
