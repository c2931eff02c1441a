--- Translates each Keras layer to the descriptions of ours: none for an identity, and more than one
--- where it has an activation.
local Config = require "dptlua.keras.config"
local learning = require "dptlua.keras.learning"
local options = require "dptlua.options"

--- What a translator knows of its layer's place. It updates `rank` if the layer changes that.
---@class dpt.keras.Place
---@field rank integer? of the input, batch included, if the model says
---@field has_weights boolean whether a file's weights will be loaded

---@type table<string, fun(config: dpt.keras.Config, place: dpt.keras.Place): table[]>
local layers = {}

local ACTIVATIONS = {
   linear = {},
   relu = { { type = "ReLU" } },
   relu6 = { { type = "ReLU" }, { type = "Clamp", max = 6 } },
   leaky_relu = { { type = "LeakyReLU", slope = 0.2 } },
   elu = { { type = "ELU" } },
   gelu = { { type = "GELU" } },
   silu = { { type = "SiLU" } },
   swish = { { type = "SiLU" } },
   sigmoid = { { type = "Sigmoid" } },
   tanh = { { type = "Tanh" } },
   softmax = { { type = "Softmax" } },
   softmax_v2 = { { type = "Softmax" } },
}

local ACTIVATION_LAYERS = { ReLU = true, LeakyReLU = true, ELU = true, Softmax = true }

--- Adds the layer's `activation` to a list of descriptions.
---@param list table[]
---@param config dpt.keras.Config
---@param place dpt.keras.Place
---@return table[] list
local function with_activation(list, config, place)
   local given = config:raw "activation" or "linear"
   local parts = ACTIVATIONS[given]
   if type(given) == "table" and ACTIVATION_LAYERS[given.class_name] then
      local inner = Config.of(config.title .. ": activation", given)
      parts = layers[inner.class](inner, place)
      inner:skip("name", "trainable", "dtype")
      inner:finish()
   end
   for _, part in ipairs(parts or config:refuse_option("activation", given)) do
      list[#list + 1] = {}
      for key, value in pairs(part) do
         list[#list][key] = value
      end
   end
   return list
end

function layers.Activation(config, place)
   return with_activation({}, config, place)
end

function layers.ReLU(config)
   local slope, max = config:take("negative_slope", "number", 0), config:raw "max_value"
   config:expect("threshold", 0)
   return {
      slope == 0 and { type = "ReLU" } or { type = "LeakyReLU", slope = slope },
      max and { type = "Clamp", max = options.check(config.title .. ": max_value", max, "number") },
   }
end

function layers.LeakyReLU(config)
   local former = config:take("alpha", "number", 0.3)
   return { { type = "LeakyReLU", slope = config:take("negative_slope", "number", former) } }
end

function layers.ELU(config)
   return { { type = "ELU", alpha = config:take("alpha", "number", 1) } }
end

---@param config dpt.keras.Config
---@param place dpt.keras.Place
local function expect_last_axis(config, place)
   local given = config:raw "axis" or -1
   local axis = type(given) == "table" and #given == 1 and given[1] or given
   if axis ~= -1 and not (place.rank and axis == place.rank - 1) then
      local hint = axis == 1 and place.rank == 4 and " (channels_first)" or ""
      config:refuse("dptlua supports only the last axis, not axis = %s%s", Config.show(given), hint)
   end
end

function layers.Softmax(config, place)
   expect_last_axis(config, place)
   return { { type = "Softmax" } }
end

--- Completes a layer that has a kernel.
---@param data table
---@param kernel string what Keras calls it
---@param config dpt.keras.Config
---@param place dpt.keras.Place
---@return table[]
local function with_kernel(data, kernel, config, place)
   data.bias = config:take("use_bias", "boolean", true)
   data.init = learning.initializer(config, kernel .. "_initializer", place.has_weights)
   data.l1, data.l2 = learning.regularizer(config, kernel .. "_regularizer")
   learning.expect_constant(config, "bias_initializer", 0, place.has_weights or not data.bias)
   return with_activation({ data }, config, place)
end

function layers.Dense(config, place)
   local data = { type = "Dense", units = config:take("units", "count") }
   return with_kernel(data, "kernel", config, place)
end

---@type dpt.OptionKind
local LENGTH = {
   "a whole number from 1",
   function(value)
      value = type(value) == "table" and #value == 1 and value[1] or value
      return math.type(value) == "integer" and value > 0
   end,
}

--- A window's size, stride or dilation in one or two dimensions.
---@param config dpt.keras.Config
---@param key string
---@param default any
---@return any
local function extent(config, key, default)
   if config.class:find "2D$" then
      return config:take(key, "pair", default)
   end
   local value = config:take(key, LENGTH, default)
   return type(value) == "table" and value[1] or value
end

---@param kind string
---@param config dpt.keras.Config
---@return table
local function convolution(kind, config)
   local paddings = { "valid", "same", kind == "Conv1d" and "causal" or nil }
   config:expect("data_format", "channels_last")
   return {
      type = kind,
      kernel = extent(config, "kernel_size"),
      stride = extent(config, "strides", 1),
      dilation = extent(config, "dilation_rate", 1),
      padding = config:take("padding", options.one_of(paddings), "valid"),
   }
end

for class, kind in pairs { Conv1D = "Conv1d", Conv2D = "Conv2d" } do
   layers[class] = function(config, place)
      local data = convolution(kind, config)
      data.filters, data.groups = config:take("filters", "count"), config:take("groups", "count", 1)
      return with_kernel(data, "kernel", config, place)
   end
end

function layers.DepthwiseConv2D(config, place)
   local data = convolution("DepthwiseConv2d", config)
   data.multiplier = config:take("depth_multiplier", "count", 1)
   -- Keras 2 writes these for its base class, and does not use them.
   config:skip("kernel_initializer", "groups")
   return with_kernel(data, "depthwise", config, place)
end

for word, short in pairs { Max = "Max", Average = "Avg" } do
   for dims, suffix in ipairs { "1d", "" } do
      local class, kind = ("%sPooling%dD"):format(word, dims), short .. "Pool" .. suffix
      layers[class] = function(config)
         config:expect("data_format", "channels_last")
         local data = { type = kind, kernel = extent(config, "pool_size", 2) }
         data.stride = extent(config, "strides", data.kernel)
         data.padding = config:take("padding", options.one_of { "valid", "same" }, "valid")
         return { data }
      end
      layers["Global" .. class] = function(config, place)
         config:expect("data_format", "channels_last")
         local keeps = config:take("keepdims", "boolean", false)
         place.rank = keeps and dims + 2 or 2
         return {
            { type = "Global" .. kind },
            keeps and { type = "Reshape", shape = dims == 1 and { 1, -1 } or { 1, 1, -1 } } or nil,
         }
      end
   end
end

---@param kind string
---@param config dpt.keras.Config
---@param place dpt.keras.Place
---@return table
local function normalization(kind, config, place)
   expect_last_axis(config, place)
   local data = { type = kind, epsilon = config:take("epsilon", "positive", 1e-3) }
   for ours, theirs in pairs { scale = "scale", shift = "center" } do
      if not config:take(theirs, "boolean", true) then
         data[ours] = false
      end
   end
   learning.expect_constant(config, "gamma_initializer", 1, place.has_weights)
   learning.expect_constant(config, "beta_initializer", 0, place.has_weights)
   return data
end

function layers.BatchNormalization(config, place)
   local data = normalization("BatchNorm", config, place)
   data.momentum = config:take("momentum", "fraction", 0.99)
   data.sync = config:take("synchronized", "boolean", false)
   learning.expect_constant(config, "moving_mean_initializer", 0, place.has_weights)
   learning.expect_constant(config, "moving_variance_initializer", 1, place.has_weights)
   config:skip("fused", "renorm_momentum") -- `renorm` itself is refused
   return { data }
end

function layers.LayerNormalization(config, place)
   return { normalization("LayerNorm", config, place) }
end

function layers.Dropout(config)
   config:skip "seed"
   return { { type = "Dropout", rate = config:take("rate", "fraction") } }
end

function layers.Flatten(config, place)
   config:expect("data_format", "channels_last")
   place.rank = 2
   return { { type = "Flatten" } }
end

function layers.Reshape(config, place)
   local shape = config:take("target_shape", "list")
   place.rank = #shape + 1
   return { { type = "Reshape", shape = shape } }
end

function layers.ZeroPadding2D(config)
   config:expect("data_format", "channels_last")
   return { { type = "ZeroPad", padding = config:raw "padding" } }
end

function layers.Rescaling(config)
   return { { type = "Rescale", scale = config:raw "scale", offset = config:raw "offset" } }
end

function layers.Add()
   return { { type = "Add" } }
end

function layers.Multiply()
   return { { type = "Multiply" } }
end

function layers.Concatenate(config, place)
   local axis = config:take("axis", "integer", -1)
   if axis == 0 or place.rank and axis == -place.rank then
      config:refuse("dptlua does not support axis = %d, which is the batch", axis)
   end
   return { { type = "Concat", dim = axis < 0 and axis or axis + 1 } }
end

return layers
