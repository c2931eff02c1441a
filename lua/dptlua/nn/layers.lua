--- The built-in layers by name, but for the containers.
local FAMILIES = { "activations", "dense", "merging", "norms", "shaping", "tokens", "windows" }

local layers = {}

for _, family in ipairs(FAMILIES) do
   for name, class in pairs(require("dptlua.nn." .. family)) do
      layers[name] = class
   end
end

return layers
