#include "Sim2Wire.h"

#if defined(__AVR__) && defined(MCUSR)
#include <avr/wdt.h>

// After a watchdog reset, the watchdog stays on with a 16 ms timeout. Turn it off at boot,
// or it would reset the board again and again before setup() could finish.
__attribute__((naked, used, section(".init3"))) static void stop_watchdog_at_boot() {
  MCUSR = 0;
  wdt_disable();
}

void sim2wire::start_hardware_watchdog(uint32_t longest_us) {
  uint8_t step = WDTO_15MS;  // Each step doubles the timeout.
  while (step < WDTO_2S && (32000UL << step) <= longest_us) step++;
  wdt_enable(step);
}

void sim2wire::feed_hardware_watchdog() { wdt_reset(); }
#endif

#ifdef __AVR__
#define KEPT_OUT_OF_RAM PROGMEM
#else
#define KEPT_OUT_OF_RAM
#endif

namespace {

const int BYTES_A_POLL = 64;  // Limited, so that a flood of bytes can't delay the emergency stop.
const int FRAME_OVERHEAD_BYTES = 10;

// These messages are sent to the host, so each must fit in S2W_LONGEST_TEXT bytes.
const char NOT_DIGITAL[] KEPT_OUT_OF_RAM = "The emergency stop's pin is not a digital pin";
const char NO_PULL_UP[] KEPT_OUT_OF_RAM = "The emergency stop's pin has no working pull-up";
const char WIRED_TO_FLASH[] KEPT_OUT_OF_RAM = "The emergency stop's pin is used by flash memory";
const char WIRED_TO_LED[] KEPT_OUT_OF_RAM = "The emergency stop's pin drives the board's LED";

s2w_device device;
Stream *port;
int stop_pin;
const char *stop_pin_problem;  // Null if the pin can work as an emergency stop.
unsigned long fed_at_ms;

void send(uint8_t byte) { port->write(byte); }
uint32_t now_us() { return micros(); }

// On most Arduino cores, a pin that is not digital, such as a Nano's A6, always reads low.
// An emergency stop on such a pin would never trigger.
bool is_digital(int pin) {
  if (pin < 0) return false;
#if defined(ARDUINO_ARCH_STM32)
  // Pins that are also analog inputs, such as PA0, are numbered from 192.
  return digitalPinIsValid(pin);
#elif defined(ARDUINO_ARCH_RP2040) && defined(__GPIOCNT)
  // Many boards give a NUM_DIGITAL_PINS that is below their highest GPIO number.
  return pin < __GPIOCNT;
#else
#if defined(ARDUINO_ARCH_RENESAS) && defined(PIN_A6) && defined(PIN_A7)
  // The Nano R4 leaves these out of NUM_DIGITAL_PINS, though they are ordinary pins.
  if (pin == (int)PIN_A6 || pin == (int)PIN_A7) return true;
#endif
  return pin < (int)NUM_DIGITAL_PINS;
#endif
}

// Returns why this chip can't use a digital pin for the emergency stop, or null if it can.
// Only Espressif's chips have such checks.
#if defined(ARDUINO_ARCH_ESP32)
const char *find_chip_problem(int pin) {
#ifdef BOARD_HAS_PIN_REMAP
  pin = digitalPinToGPIONumber(pin);
#endif
  if (!digitalPinIsValid(pin)) return NOT_DIGITAL;
  // The input-only pins, such as 34 to 39, are the ones that have no pull-up.
  if (!digitalPinCanOutput(pin)) return NO_PULL_UP;
#if defined(CONFIG_IDF_TARGET_ESP32)
  if (pin >= 6 && pin <= 11) return WIRED_TO_FLASH;
#elif defined(CONFIG_IDF_TARGET_ESP32S2) || defined(CONFIG_IDF_TARGET_ESP32S3)
  if (pin >= 26 && pin <= 32) return WIRED_TO_FLASH;
#endif
  return nullptr;
}
#elif defined(ARDUINO_ARCH_ESP8266)
const char *find_chip_problem(int pin) {
  // Pin 16 has no pull-up. Boards pull pin 15 down in order to boot, which overpowers its pull-up.
  if (pin == 15 || pin == 16) return NO_PULL_UP;
  return pin >= 6 && pin <= 11 ? WIRED_TO_FLASH : nullptr;
}
#else
const char *find_chip_problem(int) { return nullptr; }
#endif

// Returns why the pin might stay low when the switch opens, or null if it will go high.
const char *find_pin_problem(int pin) {
  if (!is_digital(pin)) return NOT_DIGITAL;
#ifdef LED_BUILTIN
  if (pin == (int)LED_BUILTIN) return WIRED_TO_LED;  // An LED to ground overpowers the pull-up.
#endif
  return find_chip_problem(pin);
}

// This doesn't go through print(), which drops lines on cores that lack availableForWrite().
// Waiting for the port is safe here, since the board is stopped.
void print_pin_problem() {
#ifdef __AVR__
  char text[S2W_LONGEST_TEXT + 1];
  s2w_print(&device, strcpy_P(text, stop_pin_problem));
#else
  s2w_print(&device, stop_pin_problem);
#endif
}

bool must_stop() {
  if (stop_pin == sim2wire::NO_EMERGENCY_STOP) return false;
  return stop_pin_problem || digitalRead(stop_pin) == HIGH;
}

}  // namespace

void sim2wire::begin(const s2w_robot &robot, Stream &serial, s2w_sense *sense, s2w_drive *drive,
                     int emergency_stop_pin) {
  port = &serial;
  stop_pin = emergency_stop_pin;
  if (stop_pin != NO_EMERGENCY_STOP) {
    stop_pin_problem = find_pin_problem(stop_pin);
    if (!stop_pin_problem) pinMode(stop_pin, INPUT_PULLUP);
  }
  delay(1);  // Give the pull-up time to charge a long wire.
  start_hardware_watchdog(robot.watchdog_us);
  s2w_begin(&device, &robot, {sense, drive, send, now_us});
}

void sim2wire::poll() {
  s2w_poll(&device, must_stop());
  // Feed the hardware watchdog only while the clock advances. If interrupts are left off, the clock
  // stops and the core's own watchdog can't fire, so the hardware watchdog must reset the board.
  if (millis() != fed_at_ms) {
    fed_at_ms = millis();
    feed_hardware_watchdog();
  }
  for (int count = 0; count < BYTES_A_POLL && port->available(); count++) {
    s2w_receive(&device, port->read());
  }
  // Report the problem to each new host, because none may be listening when the board boots.
  if (stop_pin_problem && device.host_is_new) {
    device.host_is_new = false;
    print_pin_problem();
  }
}

void sim2wire::print(const char *text) {
  int length = strnlen(text, S2W_LONGEST_TEXT);
  if (port && port->availableForWrite() >= length + FRAME_OVERHEAD_BYTES) s2w_print(&device, text);
}
