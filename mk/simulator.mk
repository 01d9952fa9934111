# `make simulator`: $(BUILD)/simulate CHIP COMMAND runs a command on an imaginary Apple chip.
# See docs/internals/gpu.md.

SIMULATOR := $(BUILD)/simulator
SIMULATED_PACKAGE := $(SIMULATOR)/torch_ingot
SIMULATED_LIBRARY := $(SIMULATED_PACKAGE)/lib/$(notdir $(LIBRARY))

# These files are compiled again, to call simulated_NAME in the place of ingot_NAME.
DIVERTED := core/api/checkup core/backends/registry
STAND_INS := cpu_open gpu_open probe rates_measure
SIMULATOR_OBJECTS := $(DIVERTED:%=$(SIMULATOR)/%.o) \
	$(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/simulator/*.c))

$(SIMULATOR)/%.o: %.c mk/simulator.mk
	@mkdir -p $(@D)
	$(CC) $(CORE_FLAGS) $(CFLAGS) $(foreach name,$(STAND_INS),-Dingot_$(name)=simulated_$(name)) \
		-MMD -MP -c $< -o $@

$(SIMULATED_LIBRARY): $(filter-out $(DIVERTED:%=$(BUILD)/%.o),$(CORE_OBJECTS)) $(SIMULATOR_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared $^ -o $@.new $(CORE_LIBS) && mv $@.new $@

# The package loads the library that lies in its own folder. Links would not do, since the
# launcher follows them.
PACKAGE_COPIES := $(patsubst src/%,$(SIMULATOR)/%,$(shell find src/torch_ingot \
	-name '*.py' -o -name '*.cpp' -o -path '*/binding/*.h'))

$(PACKAGE_COPIES): $(SIMULATOR)/%: src/%
	@mkdir -p $(@D)
	@cp $< $@

$(SIMULATED_PACKAGE)/lib/ingot.h: core/include/ingot.h
	@mkdir -p $(@D)
	cp $< $@

$(BUILD)/simulate: tests/simulator/simulate
	@mkdir -p $(@D)
	cp $< $@

.PHONY: simulator
simulator: $(BUILD)/simulate $(SIMULATED_LIBRARY) $(SIMULATED_PACKAGE)/lib/ingot.h $(PACKAGE_COPIES)

-include $(SIMULATOR_OBJECTS:.o=.d)
