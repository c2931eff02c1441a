--- The first values of weights.
local core = require "dptlua.core"
local options = require "dptlua.options"

local initializers = {}

-- What is left of the deviation of a standard normal that is cut at 2.
local TRUNCATED_DEVIATION = 0.87962566

---@alias dpt.Initializer fun(shape: integer[], fan_in: integer, fan_out: integer): dpt.Tensor

---@type table<string, fun(fan_in: integer, fan_out: integer): number>
local VARIANCES = {
   glorot = function(fan_in, fan_out)
      return 2 / (fan_in + fan_out)
   end,
   he = function(fan_in)
      return 2 / fan_in
   end,
   lecun = function(fan_in)
      return 1 / fan_in
   end,
}

---@type table<string, dpt.Initializer>
initializers.named = {}
for family, variance in pairs(VARIANCES) do
   initializers.named[family .. "_uniform"] = function(shape, ...)
      local limit = math.sqrt(3 * variance(...))
      return core.draw(shape, "uniform", 2 * limit, -limit)
   end
   initializers.named[family .. "_normal"] = function(shape, ...)
      return core.draw(shape, "truncated_normal", math.sqrt(variance(...)) / TRUNCATED_DEVIATION, 0)
   end
end

---@type table<string, dpt.OptionRule>
local DRAW = {
   distribution = { options.one_of { "uniform", "normal", "truncated_normal" }, required = true },
   scale = { "nonnegative", 1 },
   shift = { "number", 0 },
}

---@type dpt.OptionKind
initializers.KIND = {
   options.one_of(options.sorted_keys(initializers.named))[1] .. ", or a table with a distribution",
   function(value)
      return initializers.named[value]
         or type(value) == "table" and options.read("init", value, DRAW)
   end,
}

---@param init string|table
---@param shape integer[]
---@param fan_in integer
---@param fan_out integer
---@return dpt.Tensor
function initializers.draw(init, shape, fan_in, fan_out)
   if type(init) == "string" then
      return initializers.named[init](shape, fan_in, fan_out)
   end
   local draw = options.read("init", init, DRAW)
   return core.draw(shape, draw.distribution, draw.scale, draw.shift)
end

return initializers
