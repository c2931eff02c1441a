--- Runs the op table with nothing but dptlua, this folder and op_cases/ beside it:
---    dptlua main.lua DEVICE f32|bf16|tf32 [small] [PATTERN]
--- `small` leaves out the large samples, and PATTERN chooses cases by name.
package.path = (arg[0]:match "^.*/" or "./") .. "../?.lua;" .. package.path

local cases = require "op_table.cases"
local dpt = require "dptlua"

local name, precision = ...
assert(name and precision, "usage: dptlua main.lua DEVICE f32|bf16|tf32 [small] [PATTERN]")
local only_small = arg[3] == "small"
local pattern = arg[only_small and 4 or 3] or ""

dpt.set_device(name, { strict_f32 = precision ~= "tf32" })
local device = dpt.zeros({}):device()

local passed, failed = 0, 0
for _, case in ipairs(cases(precision, device, only_small)) do
   if case.name:find(pattern) then
      local is_done, message = pcall(case.run)
      if is_done then
         passed = passed + 1
      else
         failed = failed + 1
         print(("FAILED %s: %s"):format(case.name, message))
         io.stdout:flush()
      end
   end
end
print(("The op table in %s on %s: %d passed, %d failed"):format(precision, device, passed, failed))
os.exit(failed == 0 and passed > 0, true)
