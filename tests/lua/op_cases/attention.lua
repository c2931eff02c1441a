--- Multi-head self-attention.
local array = require "op_table.array"
local inputs = require "op_table.inputs"

local sample, bad, normal = inputs.sample, inputs.bad, inputs.normal

local function dot(a, first_a, b, first_b, count)
   local sum = 0.0
   for k = 1, count do
      sum = sum + a[first_a + k] * b[first_b + k]
   end
   return sum
end

local function add_scaled(to, first_to, factor, from, first_from, count)
   for k = 1, count do
      to[first_to + k] = to[first_to + k] + factor * from[first_from + k]
   end
end

--- Visits each head of each query, with the offsets of the query, of its output and of each token's
--- key, and with the weight of each token. A value lies `width` after its key.
local function each_query(qkv, heads, visit)
   local batch, tokens, width = qkv.shape[1], qkv.shape[2], qkv.shape[3] // 3
   local size = width // heads
   for row = 0, batch * tokens - 1 do
      for column = 0, width - 1, size do
         local query, keys, weights, highest, sum = row * 3 * width + column, {}, {}, -math.huge, 0
         for token = 1, tokens do
            keys[token] = (row - row % tokens + token - 1) * 3 * width + width + column
            weights[token] = dot(qkv, query, qkv, keys[token], size) / math.sqrt(size)
            highest = math.max(highest, weights[token])
         end
         for token = 1, tokens do
            weights[token] = math.exp(weights[token] - highest)
            sum = sum + weights[token]
         end
         for token = 1, tokens do
            weights[token] = weights[token] / sum
         end
         visit(query, row * width + column, keys, weights, size, width)
      end
   end
end

return {
   {
      name = "self_attention",
      reference = function(qkv, heads)
         local y = array.zeros { qkv.shape[1], qkv.shape[2], qkv.shape[3] // 3 }
         each_query(qkv, heads, function(_, output, keys, weights, size, width)
            for token, key in ipairs(keys) do
               add_scaled(y, output, weights[token], qkv, key + width, size)
            end
         end)
         return y
      end,
      gradient = function(dy, qkv, heads)
         local dqkv = array.zeros(qkv.shape)
         each_query(qkv, heads, function(query, output, keys, weights, size, width)
            local dweights, mean = {}, 0.0
            for token, key in ipairs(keys) do
               dweights[token] = dot(dy, output, qkv, key + width, size)
               mean = mean + weights[token] * dweights[token]
            end
            for token, key in ipairs(keys) do
               local dscore = weights[token] * (dweights[token] - mean) / math.sqrt(size)
               add_scaled(dqkv, query, dscore, qkv, key, size)
               add_scaled(dqkv, key, dscore, qkv, query, size)
               add_scaled(dqkv, key + width, weights[token], dy, output, size)
            end
         end)
         return dqkv
      end,
      tolerance = 1e-5,
      is_product = true,
      bf16 = { card_rounds_terms = true }, -- the weights, and the gradients of the scores
      samples = {
         sample("odd sizes", normal { 2, 5, 3 * 21 }, 3),
         sample("sizes that suit tensor cores", normal { 2, 16, 3 * 16 }, 2),
         sample("one head", normal { 1, 19, 3 * 8 }, 1),
         sample("one token", normal { 3, 1, 3 * 4 }, 2),
         sample("heads of one feature", normal { 1, 7, 3 * 3 }, 3),
         sample("no rows", normal { 0, 5, 3 * 4 }, 2),
         sample("several blocks of queries", normal { 1, 197, 3 * 6 }, 2),
         sample("a shape that cuDNN fuses", normal { 2, 37, 3 * 32 }, 2),
         sample("scores that would overflow exp", normal({ 1, 9, 3 * 4 }, 0, 30), 1):with {
            forward_only = true,
            tolerance = 1e-3,
         },
         sample("NaN in one sample's key", inputs.with_nan(normal { 2, 3, 3 * 4 }, { 5 }), 2):with {
            forward_only = true,
         },
      },
      bad = {
         bad("heads that do not divide the width", "heads (3)", normal { 1, 2, 12 }, 3),
         bad("no heads", "heads (0)", normal { 1, 2, 12 }, 0),
         bad("features that are not three parts", "{1, 2, 8}", normal { 1, 2, 8 }, 1),
         bad("a matrix", "{2, 6}", normal { 2, 6 }, 1),
         bad("no tokens", "{1, 0, 6}", normal { 1, 0, 6 }, 1),
      },
   },
}
