--- ResNets with torchvision's names and shapes, and weights drawn from a seed.
local dpt = require "dptlua"
local json = require "dkjson"
local options = require "dptlua.options"

local published = {}

local function draw(name, shape)
   local unit = dpt.rand(shape)
   if name:find "num_batches_tracked" then
      return dpt.zeros({}, { dtype = "i32" })
   elseif #shape > 1 then
      return (unit - 0.5) * math.sqrt(12 * shape[1] / unit:numel())
   end
   return (name:find "weight$" or name:find "var$") and unit + 0.5 or (unit - 0.5) / 4
end

function published.write_resnet(fixtures, name, path)
   local file <close> = assert(io.open(fixtures .. "/resnets.json"))
   local shapes, arrays = json.decode(file:read "a", 1, nil, nil)[name], {}
   dpt.seed(1)
   for _, key in ipairs(options.sorted_keys(shapes)) do
      arrays[key] = draw(key, shapes[key])
   end
   dpt.io.save(path, arrays)
   return path
end

return published
