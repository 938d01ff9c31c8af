// Runs the Arduino library on this computer, with stdin and stdout as its serial port.
// Usage: sketch PIN LEVEL, where LEVEL is what the pin reads once its pull-up is enabled.
#include <stdio.h>
#include <stdlib.h>

#include "Sim2Wire.h"
#include "robot.h"

static int pulled_up_pin = -1, level;

void pinMode(int pin, int mode) {
  if (mode == INPUT_PULLUP) pulled_up_pin = pin;
}
int digitalRead(int pin) { return pin == pulled_up_pin ? level : LOW; }

size_t Stream::write(uint8_t byte) { return fwrite(&byte, 1, 1, stdout); }
int Stream::available() { return ungetc(getchar(), stdin) != EOF; }
int Stream::read() { return getchar(); }

void sim2wire::start_hardware_watchdog(uint32_t) {}
void sim2wire::feed_hardware_watchdog() {}

int main(int, char **arguments) {
  Stream serial;
  level = atoi(arguments[2]);
  sim2wire::begin(ROBOT, serial, [](s2w_reading *) {}, [](const float *) {}, atoi(arguments[1]));
  while (serial.available()) sim2wire::poll();
}
