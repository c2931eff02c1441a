--- Translates what Keras says about training: initializers, regularizers and the loss.
local Config = require "dptlua.keras.config"
local initializers = require "dptlua.nn.initializers"

local learning = {}

--- "HeNormal", "he_normal" and "HeNormalV2" are one.
---@param name string
---@return string
local function canonical(name)
   return (name:gsub("V%d$", ""):gsub("(%l)(%u)", "%1_%2"):lower())
end

---@param layer dpt.keras.Config
---@param key string
---@param value any a name, or an object
---@return dpt.keras.Config
local function part_of(layer, key, value)
   local entry = type(value) == "string" and { class_name = value, config = {} } or value
   return Config.of(("%s: %s"):format(layer.title, key), entry)
end

local FAMILIES = { ["1 fan_avg"] = "glorot", ["2 fan_in"] = "he", ["1 fan_in"] = "lecun" }
local DISTRIBUTIONS = { uniform = "uniform", normal = "normal", truncated_normal = "normal" }

---@param distribution string
---@return fun(config: dpt.keras.Config): table
local function bell(distribution)
   return function(config)
      local scale, shift = config:take("stddev", "number", 0.05), config:take("mean", "number", 0)
      return { distribution = distribution, scale = scale, shift = shift }
   end
end

---@param value number?
---@return fun(config: dpt.keras.Config): table
local function constant(value)
   return function(config)
      local shift = value or config:take("value", "number", 0)
      return { distribution = "uniform", scale = 0, shift = shift }
   end
end

---@type table<string, fun(config: dpt.keras.Config): string|table>
local INITIALIZERS = {
   zeros = constant(0),
   ones = constant(1),
   constant = constant(),
   random_normal = bell "normal",
   truncated_normal = bell "truncated_normal",
   random_uniform = function(config)
      local low = config:take("minval", "number", -0.05)
      local high = config:take("maxval", "number", 0.05)
      return { distribution = "uniform", scale = high - low, shift = low }
   end,
   variance_scaling = function(config)
      local scale, mode = config:take("scale", "number", 1), config:take("mode", "string", "fan_in")
      local family = FAMILIES[("%.9g %s"):format(scale, mode)]
         or config:refuse("dptlua does not support scale = %g with %s", scale, Config.show(mode))
      local distribution = config:take("distribution", "string", "truncated_normal")
      return family
         .. "_"
         .. (DISTRIBUTIONS[distribution] or config:refuse_option("distribution", distribution))
   end,
}

---@param layer dpt.keras.Config
---@param key string
---@param value any
---@return string|table
local function translate_initializer(layer, key, value)
   local config = part_of(layer, key, value)
   local name = canonical(config.class)
   local init = initializers.named[name] and name
      or INITIALIZERS[name] and INITIALIZERS[name](config)
      or layer:refuse_option(key, value)
   config:skip("seed", "dtype")
   config:finish()
   return init
end

--- A layer's `init`, or nil for the default.
---@param layer dpt.keras.Config
---@param key string
---@param has_weights boolean a file's will replace the first ones, so one that we lack does no harm
---@return string|table?
function learning.initializer(layer, key, has_weights)
   local value = layer:raw(key)
   if not (value and has_weights) then
      return value and translate_initializer(layer, key, value)
   end
   local is_known, init = pcall(translate_initializer, layer, key, value)
   return is_known and init or nil
end

--- For an array that dptlua always fills with one number.
---@param layer dpt.keras.Config
---@param key string
---@param number number
---@param has_weights boolean
function learning.expect_constant(layer, key, number, has_weights)
   local init = learning.initializer(layer, key, has_weights)
   if init and not has_weights and (init.scale ~= 0 or init.shift ~= number) then
      layer:refuse("dptlua supports only a %s that gives %d", key, number)
   end
end

--- With the factors that Keras takes where the JSON gives none.
local REGULARIZERS = { L1 = { l1 = 0.01 }, L2 = { l2 = 0.01 }, L1L2 = {} }

---@param layer dpt.keras.Config
---@param key string
---@return number? l1
---@return number? l2
function learning.regularizer(layer, key)
   local value = layer:raw(key)
   if not value then
      return nil, nil
   end
   local config = part_of(layer, key, value)
   local defaults = REGULARIZERS[config.class] or layer:refuse_option(key, value)
   local l1 = config:take("l1", "nonnegative", defaults.l1 or 0)
   local l2 = config:take("l2", "nonnegative", defaults.l2 or 0)
   config:finish()
   return l1 > 0 and l1 or nil, l2 > 0 and l2 or nil
end

--- The loss that the model was compiled with, as `dpt.evaluate` takes it. One that dptlua lacks
--- keeps its name, and is refused by that if it is ever needed.
---@param compiled any Keras's `training_config` or `compile_config`
---@return table?
function learning.loss(compiled)
   local loss = type(compiled) == "table" and compiled.loss ---@type any
   loss = type(loss) == "table" and #loss == 1 and loss[1] or loss
   if type(loss) == "table" and loss.class_name == "function" then
      loss = loss.config
   end
   local given = {}
   if type(loss) == "table" and type(loss.config) == "table" then
      loss, given = loss.class_name, loss.config
   end
   if type(loss) ~= "string" then
      return nil
   end
   local name = canonical(loss)
   local is_entropy, smoothing = name:find "crossentropy$" ~= nil, given.label_smoothing
   return {
      name = name,
      probabilities = is_entropy and not given.from_logits or nil,
      label_smoothing = is_entropy and smoothing ~= 0 and smoothing or nil,
   }
end

return learning
