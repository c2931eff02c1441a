--- The choice of device.
local core = require "dptlua.core"
local options = require "dptlua.options"

local devices = {}

-- Loaded only for a card, since it needs most of the library.
core.set_inspector(function(card)
   require("dptlua.self_test").inspect(card)
end)

--- Makes a device the one on which tensors, models and batches are made.
---@param name string "cpu", "cuda", "cuda:N" or "auto"
---@param given? { strict_f32: boolean?, deterministic: boolean? }
---@return string name of the device that was taken
---@return string? note a card's description, or why "auto" took the CPU
function devices.set(name, given)
   options.check("set_device: the name", name, "string")
   local arithmetic = options.read("set_device", given, {
      strict_f32 = { "boolean", false },
      deterministic = { "boolean", false },
   })
   local chosen, note = core.open_device(name)
   core.set_arithmetic(chosen, arithmetic.strict_f32, arithmetic.deterministic)
   core.set_default_device(chosen)
   return chosen, note
end

return devices
