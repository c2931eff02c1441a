--- Runs a training script on the stand-in GPU, and prints as JSON what its steady steps cost:
---    dptlua bench/gpu_step.lua STEPS SCRIPT [ARGS]
--- With STAND_IN_TRACE that is their events, and the least that the model needs. Without it, since
--- tracing is slow, it is this thread's time on a processor. gpu_step.py sets the rest up.
local batches = require "dptlua.run.batches"
local core = require "dptlua.core"
local json = require "dkjson"
local module = require "dptlua.nn.module"

local USAGE = "usage: dptlua bench/gpu_step.lua STEPS SCRIPT [ARGS]"
local WARM_UP = 10
local U8, BF16, F32 = 1, 2, 4

local steps = assert(math.tointeger(table.remove(arg, 1)), USAGE)
local trace_prefix = os.getenv "STAND_IN_TRACE"

--- The least for a model in bf16 under Adam, if each product, normalisation, attention and maximum
--- is a kernel of its own, and all else rides along in one of them. Sizes are in elements.
---@param model dpt.Module
---@param input dpt.Tensor
---@return { launches: integer, bytes: integer }
local function least_for(model, input)
   local least = { launches = 0, bytes = 0 }
   local function need(launches, bytes)
      least.launches, least.bytes = least.launches + launches, least.bytes + bytes
   end
   -- Forward and each gradient touch all three tensors. Images need no gradient.
   local function product(x, weight, y)
      local passes = least.launches == 0 and 2 or 3
      need(passes, passes * BF16 * (x + y) + ((passes - 1) * BF16 + F32) * weight:numel())
   end
   local function weighted(layer, x, y)
      product(x, layer.weight, y)
   end
   local rules = {
      Conv2d = weighted,
      Dense = weighted,
      PatchEmbedding = weighted,
      -- Attention reads q, k and v and writes y. Backward reads those and dy, and writes three.
      SelfAttention = function(layer, x)
         product(x, layer.qkv_weight, 3 * x)
         need(2, BF16 * (4 + 8) * x)
         product(x, layer.weight, x)
      end,
      -- Each way, a sum over the batch must end before its use. So x, and then x and dy, are read
      -- twice.
      BatchNorm = function(_, x)
         need(4, BF16 * (3 + 5) * x)
      end,
      LayerNorm = function(_, x)
         need(2, BF16 * (2 + 3) * x)
      end,
      MaxPool = function(_, x, y)
         need(2, 2 * (BF16 * (x + y) + U8 * y))
      end,
      -- The shortcut is read once more, and so is its gradient.
      Residual = function(_, _, y)
         need(0, 2 * BF16 * y)
      end,
      -- Its input is written beside its result, and read by backward.
      GELU = function(_, x)
         need(0, 2 * BF16 * x)
      end,
   }
   module.trace(model, input:shape(), function(layer, output)
      local x = input:size(1)
      for _, size in next, module.input_shapes[layer], 1 do
         x = x * size
      end
      if rules[layer.type] then
         rules[layer.type](layer, x, output:numel())
      end
   end)
   need(1, (U8 + BF16) * input:numel())
   need(1, 0) -- the loss, its gradient and the accuracy
   -- The guard against NaN reads the gradients. Adam reads them, the weights and two moments, and
   -- writes the last three and the weights in bf16.
   local parameters = 0
   for _, array in ipairs(model:state()) do
      parameters = parameters + (array.trainable and array.tensor:numel() or 0)
   end
   need(2, ((1 + 4 + 3) * F32 + BF16) * parameters)
   return least
end

--- Begins a measurement, and returns the function that ends it.
---@return fun(run: dpt.Run, x: dpt.Tensor): table
local function begin_counting()
   local pid = io.lines("/proc/self/stat", "n")()
   local trace = assert(io.open(trace_prefix .. "." .. pid))
   trace:seek "end"
   return function(run, x)
      local events = {}
      for line in trace:lines() do
         local name, bytes = line:match "^(.-) ?(%d*)$"
         local sums = events[name] or { count = 0, bytes = 0 }
         events[name] = {
            count = sums.count + 1,
            bytes = sums.bytes + (math.tointeger(bytes) or 0),
         }
      end
      return { events = events, least = least_for(run.model, x) }
   end
end

---@return fun(): table
local function begin_timing()
   local function thread_seconds()
      return io.lines("/proc/thread-self/schedstat", "n")() * 1e-9
   end
   local began = thread_seconds()
   return function()
      return { seconds = thread_seconds() - began }
   end
end

-- A run reads its logged values back when enough time has passed. That belongs to no one step, so
-- for counting the clock all but stands still.
if trace_prefix then
   local now = 0
   function core.clock()
      now = now + 1e-6
      return now
   end
end

local iterate = batches.iterate
function batches.iterate(run)
   local loop, finished, finish = table.pack(iterate(run)), -1, nil
   local function advance()
      local x, y = loop[1]()
      finished = finished + 1
      if finished == WARM_UP then
         finish = trace_prefix and begin_counting() or begin_timing()
      elseif finished == WARM_UP + steps then
         print(json.encode(finish(run, x)))
         os.exit(true) -- before the run writes a model of zeros
      end
      return x, y
   end
   return advance, table.unpack(loop, 2, loop.n)
end

local script = assert(arg[1], USAGE)
arg[0] = table.remove(arg, 1) -- luacheck: ignore 122 (the script reads its flags from `arg`)
assert(loadfile(script))(table.unpack(arg))
error "the script ended before it had made the steps"
