--- What changes when a row runs in bf16. The references stay as they are, in double precision, and
--- are given the inputs as the op sees them: rounded.
local array = require "op_table.array"

---@class Narrowing a row's `bf16`. Positions count the distinct arrays among a sample's arguments
---@field operands? integer[][] the sets of positions to try as bf16, the usual one first; { { 1 } }
---@field rounds? integer[] positions that the op itself rounds once any operand is bf16
---@field result? "f32"|"widest" the type of a float result, where it is not bf16
---@field bias? integer the position of an f32 term that is added to a product
---@field card_rounds_terms? boolean a GPU rounds a factor of each term of a sum, for tensor cores

local bf16 = {}

--- The largest relative error of one rounding to the nearest number of 8 significant bits.
local ROUNDING = 2 ^ -8
-- Backward reads a rounded result or slope, rounds its product with dy, and rounds the sum of that
-- with the gradient so far.
local GRADIENT_ROUNDINGS = 3
-- A rounding is off by 0.4 ROUNDING at the root mean square. Those of a sum's terms are
-- independent, so the sum is off by that share of a typical sum, even where its own terms cancel.
-- This allows five such deviations.
local TERM_ROUNDINGS = 2

---@return Narrowing
local function rule_of(row)
   return row.bf16 or {}
end

---@return integer[][]
function bf16.operand_sets(row)
   return rule_of(row).operands or { { 1 } }
end

--- Rounds the f32 arrays at `positions` in place.
---@return table<Array, boolean> narrowed those arrays
---@return fun(source: Array): Array as_computed gives the numbers that the op is to compute with
function bf16.narrow(row, arrays, positions)
   local narrowed, rounded = {}, {}
   for _, position in ipairs(positions) do
      local source = arrays[position]
      if source and source.dtype == "f32" then
         narrowed[source] = true
         table.move(array.map(source, array.round_to_bf16), 1, #source, 1, source)
      end
   end
   for _, position in ipairs(next(narrowed) and rule_of(row).rounds or {}) do
      local source = arrays[position]
      if source and not narrowed[source] then
         rounded[source] = array.map(source, array.round_to_bf16)
      end
   end
   return narrowed, function(source)
      return rounded[source] or source
   end
end

--- The least tolerance of a result and its gradients before they are rounded; 0 on the CPU.
---@param expected Expectation
---@param device string
---@return number
function bf16.card_tolerance(row, expected, device)
   local rounds_terms = rule_of(row).card_rounds_terms and next(expected.narrowed)
   return rounds_terms and device ~= "cpu" and TERM_ROUNDINGS * ROUNDING or 0
end

--- The type of the result, given the one that it has without bf16 operands.
function bf16.result_type(row, dtype, arrays, narrowed)
   local result = rule_of(row).result
   if dtype ~= "f32" or not next(narrowed) or result == "f32" then
      return dtype
   end
   for _, source in ipairs(result == "widest" and arrays or {}) do
      if source.dtype == "f32" and not narrowed[source] then
         return "f32"
      end
   end
   return "bf16"
end

local function largest(source)
   local size = 0
   for i = 1, #source do
      size = math.max(size, math.abs(source[i]))
   end
   return size
end

--- A result is computed as in f32 and rounded once, so truncating, or summing in bf16, fails.
--- Libraries may round a product, or its bias, before they add the two.
---@param expected Expectation
---@param f32 Limits
---@return Limits
function bf16.result_limits(row, expected, f32)
   if expected.y.dtype ~= "bf16" or f32.tolerance == 0 then
      return f32
   end
   local bias = expected.arrays[rule_of(row).bias]
   if not bias then
      return { tolerance = f32.tolerance, floor = f32.floor, rounding = ROUNDING }
   end
   local tolerance = f32.tolerance + ROUNDING
   local slack = f32.tolerance * array.typical(expected.y) + ROUNDING * largest(bias)
   return { tolerance = tolerance, floor = slack / tolerance, rounding = ROUNDING }
end

---@param expected Expectation
---@param source Array whose gradient it is
---@param f32 Limits
---@return Limits
function bf16.gradient_limits(expected, source, f32)
   if not next(expected.narrowed) or f32.tolerance == 0 then
      return f32
   end
   local floor = f32.floor or array.typical(expected.gradients[source])
   -- The terms of a sum may cancel, which their rounding errors do not.
   local terms = #expected.y / math.max(#source, 1)
   if terms > 1 then
      floor = math.max(floor, math.sqrt(terms) * array.typical(expected.upstream))
   end
   return { tolerance = f32.tolerance + GRADIENT_ROUNDINGS * ROUNDING, floor = floor }
end

return bf16
