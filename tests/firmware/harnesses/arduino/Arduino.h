// A stand-in for an Arduino core: the calls that Sim2Wire.cpp makes, and the macros by which each
// core describes its pins. The compiler's -D flag picks the board.
#pragma once

#include <stdint.h>
#include <string.h>

#if defined(ESP32_DEV_MODULE)
#define ARDUINO_ARCH_ESP32
#define CONFIG_IDF_TARGET_ESP32 1
#define NUM_DIGITAL_PINS 40
#define digitalPinIsValid(pin) ((pin) != 24 && ((pin) < 28 || (pin) > 31))
#define digitalPinCanOutput(pin) (digitalPinIsValid(pin) && (pin) < 34)

#elif defined(ESP32_S2)
#define ARDUINO_ARCH_ESP32
#define CONFIG_IDF_TARGET_ESP32S2 1
#define NUM_DIGITAL_PINS 47
#define digitalPinIsValid(pin) ((pin) < 22 || (pin) > 25)
#define digitalPinCanOutput(pin) (digitalPinIsValid(pin) && (pin) != 46)

#elif defined(NANO_ESP32)  // Its pin numbers aren't GPIO numbers: A6 and A7 are 23 and 24.
#define ARDUINO_ARCH_ESP32
#define CONFIG_IDF_TARGET_ESP32S3 1
#define BOARD_HAS_PIN_REMAP
#define NUM_DIGITAL_PINS 25
#define digitalPinIsValid(pin) ((pin) < 22 || (pin) > 25)
#define digitalPinCanOutput(pin) digitalPinIsValid(pin)
inline int8_t digitalPinToGPIONumber(int8_t pin) { return pin > 20 ? pin - 10 : 5; }

#elif defined(NODEMCU)
#define ARDUINO_ARCH_ESP8266
#define NUM_DIGITAL_PINS 17

#elif defined(BLUE_PILL)  // Its ten analog inputs, PA0 among them, are numbered from 192.
#define ARDUINO_ARCH_STM32
#define NUM_DIGITAL_PINS 37
#define digitalPinIsValid(pin) (uint8_t(pin) < 37 || (uint8_t(pin) >= 192 && uint8_t(pin) < 202))

#elif defined(UNO_R4)
#define ARDUINO_ARCH_RENESAS
#define NUM_DIGITAL_PINS (20u)
#define LED_BUILTIN (13u)

#elif defined(NANO_R4)
#define ARDUINO_ARCH_RENESAS
#define NUM_DIGITAL_PINS (20u)
#define PIN_A6 (20u)
#define PIN_A7 (21u)

#elif defined(RP2350B)
#define ARDUINO_ARCH_RP2040
#define NUM_DIGITAL_PINS (30u)
#define __GPIOCNT 48

#elif defined(TEENSY_3_2)
#define NUM_DIGITAL_PINS 34
#define LED_BUILTIN (13)
#endif

enum { LOW, HIGH, INPUT_PULLUP };

void pinMode(int pin, int mode);
int digitalRead(int pin);
inline unsigned long micros() { return 0; }
inline unsigned long millis() { return 0; }
inline void delay(unsigned long) {}

struct Print {
  virtual size_t write(uint8_t byte) = 0;
  template <typename Value>
  void print(Value);
};

struct Stream : Print {
  size_t write(uint8_t byte) override;
  int available();
  int read();
  int availableForWrite() { return 0; }  // As on the Uno R4's UART.
};
