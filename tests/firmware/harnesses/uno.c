/* An Uno emulated by simavr, called through ctypes. It has a serial port, pins and two encoders. */
#include <stdarg.h>
#include <stdlib.h>

#include "avr_ioport.h"
#include "avr_uart.h"
#include "sim_avr.h"
#include "sim_elf.h"

enum { CYCLES_A_US = 16, BUFFER_BYTES = 4096 };

typedef struct {
  avr_t *avr;
  avr_irq_t *receiver;
  int full;
  uint8_t incoming[BUFFER_BYTES], outgoing[BUFFER_BYTES];
  size_t received, delivered, sent;
  int counts[2];
  uint8_t levels[3], driven[3]; /* what external wiring applies to ports B, C and D */
} uno;

static void on_output(avr_irq_t *irq, uint32_t byte, void *board) {
  uno *self = board;
  if (self->sent < BUFFER_BYTES) self->outgoing[self->sent++] = (uint8_t)byte;
}
static void on_room(avr_irq_t *irq, uint32_t value, void *board) { ((uno *)board)->full = 0; }
static void on_full(avr_irq_t *irq, uint32_t value, void *board) { ((uno *)board)->full = value; }
static void quiet(avr_t *avr, const int level, const char *format, va_list arguments) {}

uno *uno_open(const char *elf) {
  elf_firmware_t *firmware = calloc(1, sizeof *firmware);
  uno *self = calloc(1, sizeof *self);
  avr_global_logger_set(quiet);
  if (elf_read_firmware(elf, firmware)) return NULL;
  avr_t *avr = self->avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  firmware->frequency = CYCLES_A_US * 1000000;
  avr_load_firmware(avr, firmware);
  uint32_t flags = 0, uart = AVR_IOCTL_UART_GETIRQ('0');
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags); /* No sleeping, and no echo to stdout. */
  self->receiver = avr_io_getirq(avr, uart, UART_IRQ_INPUT);
  avr_irq_register_notify(avr_io_getirq(avr, uart, UART_IRQ_OUTPUT), on_output, self);
  avr_irq_register_notify(avr_io_getirq(avr, uart, UART_IRQ_OUT_XON), on_room, self);
  avr_irq_register_notify(avr_io_getirq(avr, uart, UART_IRQ_OUT_XOFF), on_full, self);
  return self;
}

/* A level of -1 leaves the pin floating, as a broken wire does. */
void uno_set_pin(uno *self, char port, int bit, int level) {
  int index = port - 'B';
  self->driven[index] = (self->driven[index] & ~(1 << bit)) | (level >= 0) << bit;
  self->levels[index] = (self->levels[index] & ~(1 << bit)) | (level > 0) << bit;
  avr_ioport_external_t outside = {.name = port, .mask = self->driven[index], .value = self->levels[index]};
  avr_ioctl(self->avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(port), &outside);
  if (level < 0) level = self->avr->data[0x25 + 3 * index] >> bit & 1; /* its pull-up, if that is on */
  avr_raise_irq(avr_io_getirq(self->avr, AVR_IOCTL_IOPORT_GETIRQ(port), bit), level);
}

static void show_encoder(uno *self, int encoder) {
  int phase = self->counts[encoder] & 3, lines = phase ^ phase >> 1, first = encoder ? 0 : 2;
  for (int line = 0; line < 2; line++) uno_set_pin(self, "DC"[encoder], first + line, lines >> line & 1);
}

/* Moves the encoders to these counts at a steady rate. Returns the number of bytes in `output`. */
size_t uno_run(uno *self, int microseconds, int arm, int pendulum, uint8_t *output) {
  avr_t *avr = self->avr;
  const int from[2] = {self->counts[0], self->counts[1]}, to[2] = {arm, pendulum};
  for (int done = 1; done <= microseconds; done++) {
    for (int encoder = 0; encoder < 2; encoder++) {
      int counts = from[encoder] + (int)((long)(to[encoder] - from[encoder]) * done / microseconds);
      if (counts == self->counts[encoder] && avr->cycle) continue;
      self->counts[encoder] = counts;
      show_encoder(self, encoder);
    }
    while (!self->full && self->delivered < self->received) {
      avr_raise_irq(self->receiver, self->incoming[self->delivered++ % BUFFER_BYTES]);
    }
    avr_cycle_count_t end = (avr->cycle / CYCLES_A_US + 1) * CYCLES_A_US;
    while (avr->cycle < end) {
      int state = avr_run(avr);
      if (state == cpu_Done || state == cpu_Crashed) abort();
    }
  }
  size_t sent = self->sent;
  for (size_t at = 0; at < sent; at++) output[at] = self->outgoing[at];
  self->sent = 0;
  return sent;
}

void uno_receive(uno *self, const uint8_t *data, size_t size) {
  while (size--) self->incoming[self->received++ % BUFFER_BYTES] = *data++;
}

int uno_peek(uno *self, int address) { return self->avr->data[address]; }
