// The sim2wire library for Arduino. It connects the protocol core (s2w_core.h) to a serial port,
// an emergency stop pin and the hardware watchdog.
#pragma once

#include <Arduino.h>

#include "s2w_core.h"

namespace sim2wire {

const int NO_EMERGENCY_STOP = -1;

// Starts the library. Call this last in setup(), after `serial.begin()`.
//
// Wire a normally closed switch from `emergency_stop_pin` to ground, so that a broken wire also
// stops the robot. If the pin can't be used that way, the emergency stop counts as pressed, and the
// board reports the reason to each host that connects. If you have no emergency stop, pass
// NO_EMERGENCY_STOP as the pin.
void begin(const s2w_robot &robot, Stream &serial, s2w_sense *sense, s2w_drive *drive,
           int emergency_stop_pin);

// Handles the host's requests and checks the emergency stop. Call this on every pass of loop().
// If the calls stop, the hardware watchdog resets the board.
void poll();

// Shows a line of text on the host. Use this instead of Serial.print, which would corrupt the link.
// It never waits: if the port is busy, the line is dropped.
void print(const char *text);

// Shows a label and a value on the host, as one line.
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

// The library defines these two functions for classic AVR boards. For any other board, define them
// in your sketch. The watchdog must reset the board if it is not fed for `longest_us` microseconds.
void start_hardware_watchdog(uint32_t longest_us);
void feed_hardware_watchdog();

}  // namespace sim2wire
