#include "Sim2Wire.h"

#if defined(__AVR__) && defined(MCUSR)
#include <avr/wdt.h>

// After a reset by the watchdog it stays on, at 16 ms, and would cut setup() short for ever.
__attribute__((naked, used, section(".init3"))) static void stop_watchdog_at_boot() {
  MCUSR = 0;
  wdt_disable();
}

void sim2wire::start_hardware_watchdog(uint32_t longest_us) {
  uint8_t step = WDTO_15MS;  // Each step doubles it.
  while (step < WDTO_2S && (32000UL << step) <= longest_us) step++;
  wdt_enable(step);
}

void sim2wire::feed_hardware_watchdog() { wdt_reset(); }
#endif

namespace {

const int BYTES_A_POLL = 64;  // So that a flood of bytes can't keep the emergency stop waiting.
const int FRAME_OVERHEAD_BYTES = 10;

s2w_device device;
Stream *port;
int stop_pin;
unsigned long fed_at_ms;

void send(uint8_t byte) { port->write(byte); }
uint32_t now_us() { return micros(); }

bool is_digital(int pin) { return pin >= 0 && pin < (int)NUM_DIGITAL_PINS; }

// A pin that can't be read, such as a Nano's A6, would read low for ever.
bool must_stop() {
  if (stop_pin == sim2wire::NO_EMERGENCY_STOP) return false;
  return !is_digital(stop_pin) || digitalRead(stop_pin) == HIGH;
}

}  // namespace

void sim2wire::begin(const s2w_robot &robot, Stream &serial, s2w_sense *sense, s2w_drive *drive,
                     int emergency_stop_pin) {
  port = &serial;
  stop_pin = emergency_stop_pin;
  if (is_digital(stop_pin)) pinMode(stop_pin, INPUT_PULLUP);
  delay(1);  // For the pull-up to charge a long wire.
  start_hardware_watchdog(robot.watchdog_us);
  s2w_begin(&device, &robot, {sense, drive, send, now_us});
}

void sim2wire::poll() {
  s2w_poll(&device, must_stop());
  // With interrupts left off the clock stands still, and the core's watchdog with it.
  if (millis() != fed_at_ms) {
    fed_at_ms = millis();
    feed_hardware_watchdog();
  }
  for (int count = 0; count < BYTES_A_POLL && port->available(); count++) {
    s2w_receive(&device, port->read());
  }
}

void sim2wire::print(const char *text) {
  int length = strnlen(text, S2W_LONGEST_TEXT);
  if (port && port->availableForWrite() >= length + FRAME_OVERHEAD_BYTES) s2w_print(&device, text);
}
