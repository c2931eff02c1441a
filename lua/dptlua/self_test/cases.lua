--- A small use of every op. Shapes mix sizes that fill vectors with sizes that do not.
local core = require "dptlua.core"
local data = require "dptlua.data"
local losses = require "dptlua.losses"
local metrics = require "dptlua.metrics"
local transforms = require "dptlua.transforms"

local ops = core.ops

---@class dpt.SelfTestCase
---@field name string
---@field shapes integer[][] of the inputs
---@field compute fun(...: dpt.Tensor): dpt.Tensor
---@field is_positive boolean? the inputs must be above 0

---@type dpt.SelfTestCase[]
local cases = {}

---@param name string
---@param shapes integer[][]
---@param compute (fun(...: dpt.Tensor): dpt.Tensor)? the op of that name by default
local function add(name, shapes, compute)
   local is_positive = name == "log" or name == "sqrt" or name == "div" or name == "pow"
   local case = { name = name, shapes = shapes, compute = compute or ops[name] }
   case.is_positive = is_positive
   cases[#cases + 1] = case
end

--- The op with its last arguments fixed.
---@param op function
---@param ... any
---@return function
local function with(op, ...)
   local last = table.pack(...)
   return function(...)
      local all = table.pack(...)
      return op(table.unpack(table.move(last, 1, last.n, all.n + 1, all), 1, all.n + last.n))
   end
end

local IMAGES, ODD_IMAGES, MATRIX = { 2, 6, 6, 8 }, { 2, 7, 5, 3 }, { 5, 24 }

for name in ("add sub mul div pow maximum minimum eq ne lt le gt ge"):gmatch "%a+" do
   add(name, { MATRIX, { 24 } })
end
local UNARY = "neg abs exp log sqrt relu sigmoid tanh softmax gelu silu elu leaky_relu"
for name in UNARY:gmatch "%S+" do
   add(name, { { 5, 27 } })
end
for name in ("sum mean max min argmax argmin"):gmatch "%a+" do
   add(name, { { 3, 37, 8 } }, with(ops[name], 2))
end
add("clamp", { MATRIX }, with(ops.clamp, -0.5, 0.25))
add("reshape", { MATRIX }, with(ops.reshape, { -1, 8 }))
add("permute", { ODD_IMAGES }, with(ops.permute, { 4, 1, 3, 2 }))
add("slice", { MATRIX }, with(ops.slice, 2, 3, 17))
add("concat", { MATRIX, { 5, 3 } }, function(a, b)
   return ops.concat({ a, b }, 2)
end)
add("matmul", { { 2, 5, 7 }, { 2, 7, 3 } })
add("dense", { MATRIX, { 16, 24 }, { 16 } })
add("conv2d", { IMAGES, { 8, 3, 3, 8 }, { 8 } }, with(ops.conv2d, { padding = "same" }))
add(
   "conv2d",
   { { 2, 8, 8, 3 }, { 8, 3, 3, 3 } },
   with(ops.conv2d, nil, { stride = 2, padding = "same" })
)
-- Wide enough for the engines that training uses, and twice, so that gradients are added to.
for stride = 1, 2 do
   add("conv2d", { { 8, 16, 16, 64 }, { 64, 3, 3, 64 } }, function(x, weight)
      local settings = { stride = stride, padding = "same" }
      return ops.conv2d(x, weight, nil, settings) + ops.conv2d(x, weight, nil, settings)
   end)
end
add("max_pool", { IMAGES }, with(ops.max_pool, { kernel = 3, stride = 2, padding = "same" }))
add("avg_pool", { ODD_IMAGES }, with(ops.avg_pool, { padding = "same" }))
add("global_avg_pool", { IMAGES })
add("layer_norm", { MATRIX, { 24 }, { 24 } })
add("layer_norm", { { 2, 3, 7 }, { 7 }, { 7 } })
add("self_attention", { { 2, 5, 18 } }, with(ops.self_attention, 2))
add("self_attention", { { 2, 17, 384 } }, with(ops.self_attention, 2))
add("dropout", { MATRIX }, with(ops.dropout, 0.25))

for _, shape in ipairs { IMAGES, ODD_IMAGES } do
   local channels = { shape[4] }
   local shapes = { shape, channels, channels, shape, channels }
   add("batch_norm", shapes, function(x, scale, shift, residual, bias)
      local place = { device = x:device() }
      local mean, variance = core.zeros(channels, place), core.ones(channels, place)
      local settings = { training = true, relu = true, momentum = 0.5 }
      local y = ops.batch_norm(x, scale, shift, mean, variance, residual, bias, settings)
      return y + mean * variance
   end)
end

---@param x dpt.Tensor
---@return dpt.Tensor
local function labels_beside(x)
   return core.tensor({ 0, 2, 1, 1, 0, 2 }, { dtype = "i32", device = x:device() })
end

local SCORES = {
   { "cross_entropy", losses.cross_entropy },
   {
      "cross_entropy",
      with(losses.cross_entropy, { label_smoothing = 0.25, class_weights = { 1, 2, 3 } }),
   },
   { "accuracy", metrics.accuracy },
   { "top_k", with(metrics.top_k, 2) },
}
for _, score in ipairs(SCORES) do
   add(score[1], { { 6, 3 } }, function(logits)
      return score[2](logits, labels_beside(logits))
   end)
end
for _, name in ipairs { "binary_cross_entropy", "binary_accuracy" } do
   add(name, { { 6, 1 } }, function(logits)
      return (losses[name] or metrics[name])(logits, labels_beside(logits):minimum(1))
   end)
end
add("penalty", { MATRIX }, function(x)
   return core.private_ops.penalty({ x:to "f32" }, { l1 = 0.5, l2 = 0.25 })
end)

add("random numbers", { MATRIX }, function(x)
   local place = { device = x:device() }
   return x * core.rand(MATRIX, place) + core.randn(MATRIX, place)
end)

add("loader", { { 1 } }, function(x)
   local images = data.open({ synthetic = true, size = 5 }):map { transforms.normalize(128, 64) }
   local loader <close> =
      images:loader { batch = 2 * core.size(), device = x:device(), dtype = x:dtype() }
   local next_batch, _, _, pass = loader:epoch(1)
   local _ <close> = pass
   return (next_batch())
end)

for _, rule in ipairs { "sgd", "rmsprop", "adagrad", "adadelta", "adam", "adamax", "nadam" } do
   add(rule, { MATRIX }, function(x)
      local start = x:detach():to "f32"
      local weight = core.copy(start, rule, true)
      local settings = {
         momentum = 0.5,
         rho = 0.5,
         beta1 = 0.5,
         beta2 = 0.75,
         epsilon = 0.125,
         global_clipnorm = 8,
      }
      local optimizer = core.optimizer(rule, settings, { weight }, true)
      for step = 1, 2 do
         (weight * weight):sum():backward()
         optimizer:step(0.125, step)
      end
      return weight:detach() - start
   end)
end

return cases
