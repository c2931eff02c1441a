--- Functions of one element, and casts.
local array = require "op_table.array"
local inputs = require "op_table.inputs"

local sample, bad, join = inputs.sample, inputs.bad, inputs.join
local normal, values = inputs.normal, inputs.values

local NAN, INFINITY = 0 / 0, math.huge
local RANGES = { i32 = { -0x80000000, 0x7fffffff }, u8 = { 0, 255 } }

local NOT_A_TENSOR = { bad("a string", "tensor", "x"), bad("nothing", "tensor") }

local function elementwise(name, op)
   local draw = op.draw or normal
   local common = {
      sample("an odd shape", draw { 3, 7, 5 }),
      sample("a scalar", draw {}),
      sample("no rows", draw { 0, 4 }),
      sample("several jobs", draw { 33001 }),
      sample("i32", inputs.integers({ 19 }, 1, 9)),
      sample("u8", inputs.integers({ 19 }, 1, 9, "u8")),
      sample("NaN in a long run", inputs.with_nan(draw { 70 }, { 1, 18, -1 })):with {
         forward_only = true,
      },
      sample("infinities and zero", values { INFINITY, -INFINITY, 0, -1 }):with {
         forward_only = true,
      },
   }
   return {
      name = name,
      reference = function(x)
         return array.map(x, op.formula)
      end,
      gradient = function(dy, x)
         return array.map(x, function(value, i)
            return dy[i] * op.slope(value)
         end)
      end,
      tolerance = 5e-7,
      floor = op.floor or 0,
      samples = join(common, op.more or {}),
      bad = NOT_A_TENSOR,
   }
end

local function sigmoid(x)
   return 1 / (1 + math.exp(-x))
end

local function tanh(x)
   return 2 * sigmoid(2 * x) - 1
end

--- The normal distribution's mass below x: by its series near 0, and its continued fraction beyond.
local function normal_below(x)
   local size, density = math.abs(x), math.exp(-x * x / 2) / math.sqrt(2 * math.pi)
   if size < 3 then
      local term, sum = x, x
      for n = 3, 81, 2 do
         term = term * x * x / n
         sum = sum + term
      end
      return 0.5 + density * sum, density
   end
   local fraction = size
   for n = 60, 1, -1 do
      fraction = size + n / fraction
   end
   return x < 0 and density / fraction or 1 - density / fraction, density
end

--- An activation that is x above 0, and `shape` times a constant from there down.
local function rectifier(name, default, shape, slope)
   local row = elementwise(name, {
      more = {
         sample("another constant", normal { 5, 13 }, 0.125),
         sample("a negative constant", normal { 65 }, -2),
         sample("zero", values { -1, 0, 1 }):with { kinked = true },
      },
   })
   function row.reference(x, constant)
      return array.map(x, function(value)
         return value > 0 and value or (constant or default) * shape(value)
      end)
   end
   function row.gradient(dy, x, constant)
      return array.map(x, function(value, i)
         return value > 0 and dy[i] or dy[i] * (constant or default) * slope(value)
      end)
   end
   row.bad = join(row.bad, { bad("a constant that is infinite", "finite", normal { 2 }, INFINITY) })
   return row
end

local AT_ZERO = { sample("zero", values { -1, 0, 1 }):with { kinked = true } }
local SATURATING = {
   sample("inputs that saturate", values { -1e4, -100, -20, 20, 100, 1e4 }),
   sample("small inputs", values { -1e-3, 1e-5, 1e-7 }):with { floor = 0 },
}

local function clamp(x, low, high)
   return array.map(x, function(value)
      return (low and value < low and low) or (high and value > high and high) or value
   end)
end

local function cast(x, dtype)
   local range = RANGES[dtype]
   return array.map(x, function(value)
      if dtype == "bf16" then
         return array.round_to_bf16(value)
      elseif not range then
         return x.dtype == "f32" and value or array.round_to_f32(value)
      end
      return (math.modf(math.max(range[1], math.min(range[2], value))))
   end, dtype)
end

local FAR_FLOATS = values { -INFINITY, -3e9, -2.9, -0.9, 0.9, 2.9, 255.9, 256, 2 ^ 31, INFINITY }
local FAR_INTEGERS = values({ -0x80000000, -1, 0, 255, 256, 16777217, 0x7fffffff }, "i32")

-- Next to 1, bf16 steps by 2^-7, and f32 by 2^-23.
local HALFWAY = values {
   1 + 2 ^ -8,
   1 + 3 * 2 ^ -8,
   -1 - 2 ^ -8,
   -1 - 3 * 2 ^ -8,
   1 + 2 ^ -8 + 2 ^ -23,
   1 + 3 * 2 ^ -8 - 2 ^ -23,
   2 - 2 ^ -8,
}
local BF16_MAX = (2 - 2 ^ -7) * 2 ^ 127
local FULL_NAN = string.unpack(">f", "\x7f\xff\xff\xff") -- rounding its bits would carry to -0
local EXTREMES =
   values { NAN, FULL_NAN, INFINITY, -INFINITY, BF16_MAX, BF16_MAX + 2 ^ 119, 3 * 2 ^ -134, 0 }

return {
   elementwise("neg", {
      formula = function(x)
         return -x
      end,
      slope = function()
         return -1
      end,
   }),
   elementwise("abs", {
      formula = math.abs,
      slope = function(x)
         return x > 0 and 1 or x < 0 and -1 or 0
      end,
      more = AT_ZERO,
   }),
   elementwise("relu", {
      formula = function(x)
         return x < 0 and 0 or x
      end,
      slope = function(x)
         return x > 0 and 1 or 0
      end,
      more = AT_ZERO,
   }),
   elementwise("exp", {
      formula = math.exp,
      slope = math.exp,
      more = { sample("most of the range of f32", inputs.uniform({ 200 }, -70, 80)) },
   }),
   elementwise("log", {
      formula = function(x)
         return math.log(x)
      end,
      slope = function(x)
         return 1 / x
      end,
      draw = inputs.positive,
      more = { sample("far magnitudes", values { 1e-30, 1, 1e30 }):with { kinked = true } },
   }),
   elementwise("sqrt", {
      formula = math.sqrt,
      slope = function(x)
         return 0.5 / math.sqrt(x)
      end,
      draw = inputs.positive,
   }),
   -- These two may take their slope from their result, which rounds to 1 long before it is flat.
   elementwise("sigmoid", {
      formula = sigmoid,
      slope = function(x)
         return sigmoid(x) * sigmoid(-x)
      end,
      floor = 0.5,
      more = SATURATING,
   }),
   elementwise("tanh", {
      formula = tanh,
      slope = function(x)
         return 1 - tanh(x) ^ 2
      end,
      floor = 1,
      more = SATURATING,
   }),
   -- Their slopes cross 0, where only an absolute error has a meaning.
   elementwise("gelu", {
      formula = function(x)
         return x * normal_below(x)
      end,
      slope = function(x)
         local below, density = normal_below(x)
         return below + x * density
      end,
      floor = 0.5,
      more = join(SATURATING, { sample("both tails", inputs.uniform({ 400 }, -15, 15)) }),
   }),
   elementwise("silu", {
      formula = function(x)
         return x * sigmoid(x)
      end,
      slope = function(x)
         return sigmoid(x) * (1 + x * sigmoid(-x))
      end,
      floor = 0.5,
      more = SATURATING,
   }),
   rectifier("elu", 1, function(x)
      return math.exp(x) - 1
   end, math.exp),
   rectifier("leaky_relu", 0.3, function(x)
      return x
   end, function()
      return 1
   end),
   {
      name = "clamp",
      reference = clamp,
      gradient = function(dy, x, low, high)
         local y = clamp(x, low, high)
         return array.map(x, function(value, i)
            return y[i] == value and dy[i] or 0
         end)
      end,
      tolerance = 0,
      samples = {
         sample("both bounds", normal { 5, 13 }, -0.5, 0.75),
         sample("a lower bound alone", normal { 65 }, 0.25, nil),
         sample("an upper bound alone", normal { 65 }, nil, -0.25),
         sample("elements on the bounds", values { -2, -1, 0, 1, 2 }, -1, 1):with { kinked = true },
         sample("no rows", normal { 0, 2 }, 0, 1),
         sample("several jobs", normal { 33001 }, -1, 1),
         sample("i32", inputs.integers({ 19 }, -5, 5), -1.5, 2),
         sample("NaN and infinities", values { NAN, INFINITY, -INFINITY }, -1, 1):with {
            forward_only = true,
         },
      },
      bad = {
         bad("bounds in the wrong order", "min", normal { 2 }, 1, -1),
         bad("a string bound", "number", normal { 2 }, "low", 1),
      },
   },
   {
      name = "to",
      call = function(x, dtype)
         local y = x:to(dtype)
         return y
      end,
      reference = cast,
      gradient = function(dy)
         return dy
      end,
      tolerance = 0,
      bf16 = { result = "f32" },
      samples = {
         sample("f32 to i32, truncating and saturating", FAR_FLOATS, "i32"),
         sample("f32 to u8, truncating and saturating", FAR_FLOATS, "u8"),
         sample("i32 to u8, saturating", FAR_INTEGERS, "u8"),
         sample("i32 to f32, rounding", FAR_INTEGERS, "f32"),
         sample("i32 to itself", FAR_INTEGERS, "i32"),
         sample("f32 to itself", normal { 3, 5 }, "f32"),
         sample("f32 to bf16", normal { 3, 37 }, "bf16"),
         sample("f32 to bf16, where ties go to the even neighbour", HALFWAY, "bf16"),
         sample("f32 to bf16, at the ends of its range", EXTREMES, "bf16"):with {
            forward_only = true,
         },
         sample("i32 to bf16, rounding", values({ -0x80000000, 257, 259, 65537 }, "i32"), "bf16"),
         sample("u8 to bf16", inputs.bytes { 3, 23 }, "bf16"),
         sample("several jobs to bf16", normal { 33001 }, "bf16"),
         sample("u8 to i32", inputs.bytes { 3, 23 }, "i32"),
         sample("no rows", normal { 0, 3 }, "u8"),
         sample("several jobs from u8", inputs.bytes { 33001 }, "f32"),
         sample("several jobs to u8", normal({ 33001 }, 128, 100), "u8"),
      },
      bad = { bad("an unknown type", "f64", normal { 2 }, "f64") },
   },
}
