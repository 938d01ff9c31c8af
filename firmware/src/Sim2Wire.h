// sim2wire on an Arduino: the core, a serial port, an emergency stop and the hardware watchdog.
#pragma once

#include <Arduino.h>

#include "s2w_core.h"

namespace sim2wire {

const int NO_EMERGENCY_STOP = -1;

// Call last in setup(), once `serial` has begun. Wire a normally closed switch from
// `emergency_stop_pin` to ground, so that a broken wire is a stop too. A pin that can't work in
// that way counts as pressed, and the board tells each new host why.
void begin(const s2w_robot &robot, Stream &serial, s2w_sense *sense, s2w_drive *drive,
           int emergency_stop_pin);

// Call from loop(), all the time. If the calls stop, the hardware watchdog resets the board.
void poll();

// In place of Serial.print, which would corrupt the link. They never wait: if the port is busy, the
// line is dropped.
void print(const char *text);

template <typename Value>
void print(const char *label, Value value) {
  struct : Print {
    char text[S2W_LONGEST_TEXT + 1] = "";
    size_t length = 0;
    size_t write(uint8_t byte) override {
      if (length < S2W_LONGEST_TEXT) text[length++] = byte;
      return 1;
    }
  } line;
  line.print(label);
  line.print(' ');
  line.print(value);
  print(line.text);
}

// The library has these two for the classic AVR boards. For any other, define them in your sketch.
void start_hardware_watchdog(uint32_t longest_us);
void feed_hardware_watchdog();

}  // namespace sim2wire
