# Builds the sketch for an Arduino Uno. Run `make` to build, or `make upload PORT=...` to flash.
# It needs these Debian packages: apt install make gcc-avr avr-libc arduino-core-avr avrdude
ARDUINO ?= /usr/share/arduino/hardware/arduino/avr
PORT ?= /dev/ttyACM0

CORE := $(ARDUINO)/cores/arduino
FLAGS := -mmcu=atmega328p -DF_CPU=16000000L -DARDUINO=10819 -DARDUINO_AVR_UNO -DARDUINO_ARCH_AVR \
	-DDECIMAL_DIG=__DECIMAL_DIG__ -Os -ffunction-sections -fdata-sections \
	-I. -I$(CORE) -I$(ARDUINO)/variants/standard
CXX := avr-g++ $(FLAGS) -std=gnu++11 -fno-exceptions -fno-threadsafe-statics

objects = $(patsubst %,build/%.o,$(notdir $(wildcard $(1))))
vpath % $(CORE)

build/sketch.hex: build/sketch.elf
	avr-objcopy -O ihex -R .eeprom $< $@
	avr-size $<

upload: build/sketch.hex
	avrdude -p atmega328p -c arduino -P $(PORT) -U flash:w:$<:i

build/sketch.elf: $(call objects,*.ino *.c *.cpp) build/core.a
	avr-gcc $(FLAGS) -Wl,--gc-sections $^ -lm -o $@

build/core.a: $(call objects,$(CORE)/*.c $(CORE)/*.cpp $(CORE)/*.S)
	avr-ar rcs $@ $^

$(call objects,*.ino *.c *.cpp): $(wildcard *.h)

build/%.ino.o: %.ino | build
	$(CXX) -include Arduino.h -x c++ -c $< -o $@
build/%.cpp.o: %.cpp | build
	$(CXX) -c $< -o $@
build/%.c.o: %.c | build
	avr-gcc $(FLAGS) -std=gnu11 -c $< -o $@
build/%.S.o: %.S | build
	avr-gcc $(FLAGS) -c $< -o $@
build:
	mkdir $@

.PHONY: upload
