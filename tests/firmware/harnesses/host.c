/* Runs the C core on this computer, driven by lines on stdin: "MICROSECONDS PRESSED HEX".
 * For each line it prints the bytes that the core sent, in hex, and then its outputs or "safe". */
#include <stdio.h>
#include <stdlib.h>

#include "robot.h"

static uint32_t clock_us;
static const float *outputs;

static void sense(s2w_reading *readings) {
  for (int index = 0; index < SENSORS; index++) readings[index].counts = 0;
}
static void drive(const float *commands) { outputs = commands; }
static void send(uint8_t byte) { printf("%02x", byte); }
static uint32_t now_us(void) { return clock_us; }

int main(void) {
  static char line[1 << 16];
  s2w_device device;
  s2w_begin(&device, &ROBOT, (s2w_port){sense, drive, send, now_us});
  while (fgets(line, sizeof line, stdin)) {
    char *at;
    unsigned byte;
    clock_us = (uint32_t)strtoull(line, &at, 10);
    s2w_poll(&device, strtol(at, &at, 10));
    for (at++; sscanf(at, "%2x", &byte) == 1; at += 2) s2w_receive(&device, (uint8_t)byte);
    printf(outputs ? ";" : ";safe");
    for (int index = 0; outputs && index < ACTUATORS; index++) printf(" %.9g", outputs[index]);
    puts("");
    fflush(stdout);
  }
}
