--- Batch norm, alone and fused with a bias, a residual sum and ReLU, in both of its modes.
local array = require "op_table.array"
local inputs = require "op_table.inputs"

local sample, bad = inputs.sample, inputs.bad
local normal, positive = inputs.normal, inputs.positive

local function batch_statistics(x)
   local channels = x.shape[#x.shape]
   local mean, variance = array.zeros { channels }, array.zeros { channels }
   for channel, line in ipairs(array.lines({ #x // channels, channels }, 1)) do
      for _, index in ipairs(line) do
         mean[channel] = mean[channel] + x[index]
      end
      mean[channel] = mean[channel] / #line
      for _, index in ipairs(line) do
         variance[channel] = variance[channel] + (x[index] - mean[channel]) ^ 2 / #line
      end
   end
   return mean, variance
end

--- Every stage of the forward pass, for the result and the gradient to share.
local function stages(x, scale, shift, moving_mean, moving_variance, residual, bias, options)
   options = options or {}
   x = array.map(x, function(value, i)
      return value + (bias and bias[(i - 1) % #bias + 1] or 0)
   end)
   local stage = { mean = moving_mean, variance = moving_variance, relu = options.relu }
   stage.from_batch = options.training and #x > 0
   if stage.from_batch then
      stage.mean, stage.variance = batch_statistics(x)
   end
   stage.deviation = array.map(stage.variance, function(variance)
      return math.sqrt(variance + (options.epsilon or 1e-3))
   end)
   stage.normalised, stage.y = array.zeros(x.shape), array.zeros(x.shape)
   for i = 1, #x do
      local channel = (i - 1) % #scale + 1
      stage.normalised[i] = (x[i] - stage.mean[channel]) / stage.deviation[channel]
      local y = stage.normalised[i] * scale[channel] + shift[channel]
      y = y + (residual and residual[i] or 0)
      stage.y[i] = options.relu and y < 0 and 0 or y
   end
   return stage
end

local function normalise(x, scale, shift, moving_mean, moving_variance, residual, bias, options)
   local stage = stages(x, scale, shift, moving_mean, moving_variance, residual, bias, options)
   if not stage.from_batch then
      return stage.y
   end
   local momentum = options.momentum or 0.99
   local function moved(moving, batch)
      return array.map(moving, function(value, channel)
         local is_finite = stage.variance[channel] < math.huge
         return is_finite and momentum * value + (1 - momentum) * batch[channel] or value
      end)
   end
   return stage.y,
      {
         [moving_mean] = moved(moving_mean, stage.mean),
         [moving_variance] = moved(moving_variance, stage.variance),
      }
end

local function normalise_gradient(dy, x, scale, ...)
   local stage = stages(x, scale, ...)
   local dsum = array.map(dy, function(upstream, i)
      return stage.relu and stage.y[i] <= 0 and 0 or upstream
   end)
   local dscale, dshift = array.zeros(scale.shape), array.zeros(scale.shape)
   for i = 1, #x do
      local channel = (i - 1) % #scale + 1
      dscale[channel] = dscale[channel] + dsum[i] * stage.normalised[i]
      dshift[channel] = dshift[channel] + dsum[i]
   end
   local dx = array.map(dsum, function(upstream, i)
      local channel = (i - 1) % #scale + 1
      if stage.from_batch then
         local through_statistics = dshift[channel] + stage.normalised[i] * dscale[channel]
         upstream = upstream - through_statistics / (#x // #scale)
      end
      return upstream * scale[channel] / stage.deviation[channel]
   end)
   -- The batch's mean takes the bias out again. Summing dx would show that only up to rounding.
   local dbias = array.zeros(scale.shape)
   for i = 1, stage.from_batch and 0 or #x do
      local channel = (i - 1) % #scale + 1
      dbias[channel] = dbias[channel] + dx[i]
   end
   return dx, dscale, dshift, nil, nil, dsum, dbias
end

--- `parts` replaces some of the inputs, which are otherwise drawn to suit `shape`.
local function arguments(shape, options, parts)
   local row = { shape[#shape] }
   return parts.x or normal(shape, 0.5, 2),
      parts.scale or normal(row),
      parts.shift or normal(row),
      parts.moving_mean or normal(row),
      parts.moving_variance or positive(row),
      parts.residual,
      parts.bias,
      options
end

local samples = {}

local function add(name, shape, options, parts)
   samples[#samples + 1] = sample(name, arguments(shape, options, parts or {}))
   return samples[#samples]
end

local SHAPES = {
   { "odd sizes", { 3, 5, 7, 19 } },
   { "whole vectors of channels", { 2, 2, 2, 32 } },
   { "one channel, batch 1", { 1, 5, 3, 1 } },
   { "a matrix", { 9, 5 } },
   { "no rows", { 0, 2, 2, 5 } },
   { "several jobs", { 5, 19, 19, 19 } },
}

for _, mode in ipairs { "training", "evaluation" } do
   for _, form in ipairs { "alone", "with ReLU", "with a residual", "with a residual and ReLU" } do
      local options = { training = mode == "training", relu = form:find "ReLU" ~= nil }
      local function residual(shape)
         return form:find "residual" and normal(shape) or nil
      end
      for _, named in ipairs(SHAPES) do
         local name, shape = ("%s %s: %s"):format(mode, form, named[1]), named[2]
         add(name, shape, options, { residual = residual(shape) })
      end
      local shape = { 3, 2, 2, 19 }
      local parts = { x = inputs.with_nan(normal(shape), { 3, -1 }), residual = residual(shape) }
      add(("%s %s: NaN"):format(mode, form), shape, options, parts):with { forward_only = true }
      for _, biased in ipairs { { 3, 5, 19 }, { 3, 5, 32 } } do
         local name = ("%s %s: a bias on %d channels"):format(mode, form, biased[3])
         add(name, biased, options, { residual = residual(biased), bias = normal { biased[3] } })
      end
   end
end

local TRAINING = { training = true }
local FUSED = { training = true, relu = true }

add("the default options", { 4, 7 })
add("a given momentum and epsilon", { 6, 7 }, { training = true, momentum = 0.25, epsilon = 0.5 })
add("momentum 0", { 6, 7 }, { training = true, momentum = 0 })
add("sync on one rank", { 3, 3, 3, 7 }, { training = true, sync = true, relu = true })
add("many channels", { 7, 2051 }, FUSED)
add("one row, which has no variance", { 1, 1, 1, 9 }, TRAINING):with { floor = 10 }
add("a constant input", { 8, 3 }, TRAINING, { x = normal({ 8, 3 }, 3, 0) }):with { floor = 1 }
add("a scale of zero", { 8, 9 }, FUSED, { scale = normal({ 9 }, 0, 0) })
add("NaN in the residual", { 4, 19 }, FUSED, {
   residual = inputs.with_nan(normal { 4, 19 }, { 2, -1 }),
}):with { forward_only = true }

local shared = normal { 6, 9 }
add("the input as its own residual", { 6, 9 }, FUSED, { x = shared, residual = shared })

-- f32 holds a mean of 1000 to 3e-5, which bounds what any method can do. Taking the variance from
-- the mean of squares would be off by a tenth.
for _, rows in ipairs { 37, 4001 } do
   local shape = { rows, 11 }
   local name = ("a mean 1000 times the deviation, over %d rows"):format(rows)
   add(name, shape, { training = true, momentum = 0 }, { x = normal(shape, 1000, 1) }):with {
      tolerance = 2e-4,
   }
end

-- Padding sets the corner of a flat image apart from the rest, and it is the first row.
local function flat_with_a_corner()
   local x = normal({ 20001, 3 }, 5, 0.05)()
   x[1], x[2], x[3] = 0, 0, 0
   return x
end
add("a first row far from the rest", { 20001, 3 }, { training = true, momentum = 0 }, {
   x = flat_with_a_corner,
}):with { tolerance = 2e-5 } -- f32 holds a mean of 100 deviations to 5e-6 of one

local function refused(name, complaint, options, parts)
   return bad(name, complaint, arguments({ 4, 3 }, options, parts or {}))
end

return {
   {
      name = "batch_norm",
      reference = normalise,
      gradient = normalise_gradient,
      tolerance = 4e-6,
      bf16 = { operands = { { 1, 6 } } },
      samples = samples,
      bad = {
         refused("a scale of another length", "scale", nil, { scale = normal { 4 } }),
         refused("a shift of another length", "shift", nil, { shift = normal { 2 } }),
         refused("a bias of another length", "bias", nil, { bias = normal { 2 } }),
         refused("a short moving mean", "mean", TRAINING, { moving_mean = normal { 2 } }),
         refused("a u8 moving variance", "u8", TRAINING, { moving_variance = inputs.bytes { 3 } }),
         refused("a residual of another shape", "residual", nil, { residual = normal { 1, 3 } }),
         refused("a scalar input", "{}", nil, { x = normal {} }),
         refused("a momentum above 1", "momentum", { momentum = 1.5 }),
         refused("a negative epsilon", "epsilon", { epsilon = -1 }),
         refused("an epsilon that f32 takes for 0", "epsilon", { epsilon = 1e-50 }),
         refused("a misspelt option", "trainnig", { trainnig = true }),
      },
   },
}
