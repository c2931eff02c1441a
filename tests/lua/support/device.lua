--- The full name of the device that DPTLUA_TEST_DEVICE chooses, by default the CPU. Loading this
--- makes it the default device, with strict arithmetic.
local dpt = require "dptlua"

dpt.set_device(os.getenv "DPTLUA_TEST_DEVICE" or "cpu", { strict_f32 = true })
return dpt.zeros({}):device()
