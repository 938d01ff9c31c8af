// A Furuta pendulum on an Uno or a Nano: two quadrature encoders and an H-bridge.
// The wiring table is in sim2wire's docs/how-to/firmware.md.
#include "Sim2Wire.h"
#include "robot.h"

#ifndef __AVR_ATmega328P__
#error "This sketch reads the ports of an ATmega328P. Adapt the encoders for another board."
#endif

// The H-bridge's supply voltage. Measure yours, because every command is scaled by it.
const float SUPPLY_VOLTS = 12;

const int ARM_A = 2, ARM_B = 3;
const int PENDULUM_A = A0, PENDULUM_B = A1;
const int EMERGENCY_STOP = 4;  // A normally closed switch to ground.
const int ENABLE = 7;          // Pull down with 10 kΩ, to keep the motor off during a reset.
const int FORWARD = 9, BACKWARD = 10;

struct Encoder {
  volatile uint32_t counts;
  uint8_t phase;

  // `lines` has signal A in bit 0 and signal B in bit 1. The count rises while A leads B.
  void update(uint8_t lines) {
    uint8_t now = lines ^ (lines >> 1), quarters = (now - phase) & 3;
    phase = now;
    if (quarters == 1) counts++;
    if (quarters == 3) counts--;
  }
} arm, pendulum;

// digitalRead is too slow for 30,000 edges per second, so these read the port registers directly.
ISR(PCINT2_vect) { arm.update((PIND >> 2) & 3); }
ISR(PCINT1_vect) { pendulum.update(PINC & 3); }

void read_sensors(s2w_reading *readings) {
  noInterrupts();
  readings[SENSOR_arm].counts = arm.counts;
  readings[SENSOR_pendulum].counts = pendulum.counts;
  interrupts();
}

// The safe state is to brake: the H-bridge stays enabled, with both of its inputs low.
void drive_actuators(const float *commands) {
  float volts = commands ? commands[ACTUATOR_motor] : 0;
  int duty = min(fabs(volts) / SUPPLY_VOLTS * 255 + 0.5, 255);
  analogWrite(volts > 0 ? BACKWARD : FORWARD, 0);
  analogWrite(volts > 0 ? FORWARD : BACKWARD, duty);
  digitalWrite(ENABLE, HIGH);
}

void setup() {
  pinMode(ENABLE, OUTPUT);
  TCCR1B = _BV(CS11);  // PWM at 3.9 kHz. The next setting, 31 kHz, is too fast for common bridges.

  const int encoder_pins[] = {ARM_A, ARM_B, PENDULUM_A, PENDULUM_B};
  for (int pin : encoder_pins) {
    pinMode(pin, INPUT_PULLUP);
    *digitalPinToPCMSK(pin) |= _BV(digitalPinToPCMSKbit(pin));
  }
  arm.update((PIND >> 2) & 3);
  pendulum.update(PINC & 3);
  arm.counts = pendulum.counts = 0;
  PCICR = _BV(PCIE1) | _BV(PCIE2);

  Serial.begin(ROBOT_BAUD);
  sim2wire::begin(ROBOT, Serial, read_sensors, drive_actuators, EMERGENCY_STOP);
}

void loop() { sim2wire::poll(); }
