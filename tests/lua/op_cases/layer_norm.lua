--- Layer normalisation.
local array = require "op_table.array"
local inputs = require "op_table.inputs"

local sample, bad, normal = inputs.sample, inputs.bad, inputs.normal

--- x normalised along its rows, and each element's 1 / deviation.
local function normalised(x, options)
   local result, inverses = array.zeros(x.shape), {}
   for _, line in ipairs(array.lines(x.shape, #x.shape)) do
      local mean, variance = 0.0, 0.0
      for _, i in ipairs(line) do
         mean = mean + x[i] / #line
      end
      for _, i in ipairs(line) do
         variance = variance + (x[i] - mean) ^ 2 / #line
      end
      for _, i in ipairs(line) do
         inverses[i] = 1 / math.sqrt(variance + (options and options.epsilon or 1e-3))
         result[i] = (x[i] - mean) * inverses[i]
      end
   end
   return result, inverses
end

local function of(name, x, width, options)
   return sample(name, x, normal({ width }, 1, 0.5), normal { width }, options)
end

local shared = normal { 8 }

return {
   {
      name = "layer_norm",
      reference = function(x, scale, shift, options)
         return array.map(normalised(x, options), function(value, i)
            local column = (i - 1) % #scale + 1
            return value * scale[column] + shift[column]
         end)
      end,
      gradient = function(dy, x, scale, _, options)
         local unit, inverses = normalised(x, options)
         local dx, dscale, dshift =
            array.zeros(x.shape), array.zeros(scale.shape), array.zeros(scale.shape)
         for _, line in ipairs(array.lines(x.shape, #x.shape)) do
            local offset, slope = 0.0, 0.0
            for column, i in ipairs(line) do
               dscale[column] = dscale[column] + dy[i] * unit[i]
               dshift[column] = dshift[column] + dy[i]
               offset = offset + dy[i] * scale[column] / #line
               slope = slope + dy[i] * scale[column] * unit[i] / #line
            end
            for column, i in ipairs(line) do
               dx[i] = (dy[i] * scale[column] - offset - unit[i] * slope) * inverses[i]
            end
         end
         return dx, dscale, dshift
      end,
      tolerance = 4e-6,
      bf16 = { operands = { { 1 } } },
      samples = {
         of("odd sizes", normal { 3, 5, 19 }, 19),
         of("whole vectors", normal { 4, 64 }, 64, { epsilon = 1e-6 }),
         sample("one tensor as scale and shift", normal { 3, 8 }, shared, shared),
         of("a vector", normal { 9 }, 9),
         of("wide rows", normal { 2, 1100 }, 1100),
         of("no rows", normal { 0, 7, 8 }, 8),
         of("a large epsilon", normal { 3, 8 }, 8, { epsilon = 2 }),
         of("a mean far from 0", normal({ 3, 40 }, 100, 1), 40):with { tolerance = 4e-5 },
         of("several jobs", normal { 700, 48 }, 48),
         of("NaN in one row", inputs.with_nan(normal { 3, 20 }, { 25 }), 20):with {
            forward_only = true,
         },
      },
      bad = {
         bad("a scale of another length", "scale", normal { 2, 3 }, normal { 2 }, normal { 3 }),
         bad("a shift of another length", "shift", normal { 2, 3 }, normal { 3 }, normal { 2 }),
         bad("a scalar", "{}", normal {}, normal { 1 }, normal { 1 }),
         bad("no features", "{2, 0}", normal { 2, 0 }, normal { 0 }, normal { 0 }),
         bad("epsilon 0", "epsilon", normal { 3 }, normal { 3 }, normal { 3 }, { epsilon = 0 }),
      },
   },
}
