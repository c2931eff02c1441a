--- The layers of transformers, which work on {batch, tokens, width}.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local initializers = require "dptlua.nn.initializers"
local layer = require "dptlua.nn.layer"
local module = require "dptlua.nn.module"

local ops, glorot_uniform = core.ops, initializers.named.glorot_uniform
local tokens = {}

local POSITION_DEVIATION = 0.02

---@param shape integer[]
---@return integer batch
---@return integer count
---@return integer width
local function sizes_of(shape)
   layer.check_rank(shape, 3, "{batch, tokens, width}")
   return shape[1], shape[2], shape[3]
end

---@param x any
---@return integer[]
local function shape_of(x)
   return layer.check_tensor(x):shape()
end

---@class dpt.PatchEmbedding: dpt.WeightedLayer
local PatchEmbedding = layer.define("PatchEmbedding", {
   width = { "count", required = true, positional = true },
   patch = { "count", 16 },
})
tokens.PatchEmbedding = PatchEmbedding

---@param shape integer[]
---@param patch integer
local function check_images(shape, patch)
   layer.check_rank(shape, 4, layer.IMAGES)
   if shape[2] % patch ~= 0 or shape[3] % patch ~= 0 then
      local text = "the patch size of %d must divide the image's %d x %d pixels"
      errors.raise(text, patch, shape[2], shape[3])
   end
end

---@param shape integer[]
function PatchEmbedding:build(shape)
   local width, patch = self.settings.width, self.settings.patch
   check_images(shape, patch)
   local values <close> =
      glorot_uniform({ width, patch, patch, shape[4] }, patch * patch * shape[4], width)
   self.weight, self.bias = module.parameter(values), module.parameter(core.zeros { width })
end

--- Patches do not overlap, so one product does it all, with no convolution's scratch space.
---@param x dpt.Tensor
---@return dpt.Tensor
function PatchEmbedding:forward(x)
   local shape, patch = shape_of(x), self.settings.patch
   check_images(shape, patch)
   local batch, rows, columns, channels = shape[1], shape[2] // patch, shape[3] // patch, shape[4]
   if channels ~= self.weight:size(4) then
      local text = "the input has %d channels but the weights expect %d"
      errors.raise(text, channels, self.weight:size(4))
   end
   local strips <close> = x:reshape { batch, rows, patch, columns, patch * channels }
   local squares <close> = strips:permute { 1, 2, 4, 3, 5 }
   local flat <close> = squares:reshape { batch, rows * columns, patch * patch * channels }
   local weight <close> = self.weight:reshape { self.settings.width, -1 }
   return ops.dense(flat, weight, self.bias)
end

---@class dpt.ClassToken: dpt.Layer
local ClassToken = layer.define("ClassToken", {})
tokens.ClassToken = ClassToken

---@param shape integer[]
function ClassToken:build(shape)
   self.token = module.parameter(core.zeros { (select(3, sizes_of(shape))) })
end

---@param x dpt.Tensor
---@return dpt.Tensor
function ClassToken:forward(x)
   local batch = sizes_of(shape_of(x))
   local blank <close> = core.zeros({ batch, 1, 1 }, { device = self.token:device() })
   local copies <close> = blank + self.token
   local first <close> = copies:to(x:dtype())
   return ops.concat({ first, x }, 2)
end

---@class dpt.PositionEmbedding: dpt.Layer
local PositionEmbedding = layer.define("PositionEmbedding", {})
tokens.PositionEmbedding = PositionEmbedding

---@param shape integer[]
function PositionEmbedding:build(shape)
   local _, count, width = sizes_of(shape)
   local values <close> = core.draw({ count, width }, "normal", POSITION_DEVIATION, 0)
   self.table = module.parameter(values)
end

---@param x dpt.Tensor
---@return dpt.Tensor
function PositionEmbedding:forward(x)
   local _, count, width = sizes_of(shape_of(x))
   if width ~= self.table:size(2) then
      local text = "the tokens have a width of %d but the positions have %d"
      errors.raise(text, width, self.table:size(2))
   elseif count ~= self.table:size(1) then
      local text = "the input has %d tokens but there are positions for %d; "
         .. "give images of the size that the model was made for"
      errors.raise(text, count, self.table:size(1))
   end
   -- The sum is f32, so that the positions are not rounded before it nor their gradient after.
   local sum <close> = x + self.table
   return sum:to(x:dtype())
end

---@class dpt.SelfAttention: dpt.WeightedLayer
local SelfAttention =
   layer.define("SelfAttention", { heads = { "count", required = true, positional = true } })
tokens.SelfAttention = SelfAttention

---@param shape integer[]
function SelfAttention:build(shape)
   local _, _, width = sizes_of(shape)
   local qkv <close> = glorot_uniform({ 3 * width, width }, width, width)
   local output <close> = glorot_uniform({ width, width }, width, width)
   self.qkv_weight, self.qkv_bias =
      module.parameter(qkv), module.parameter(core.zeros { 3 * width })
   self.weight, self.bias = module.parameter(output), module.parameter(core.zeros { width })
end

---@param x dpt.Tensor
---@return dpt.Tensor
function SelfAttention:forward(x)
   local qkv <close> = ops.dense(x, self.qkv_weight, self.qkv_bias)
   local attended <close> = ops.self_attention(qkv, self.settings.heads)
   return ops.dense(attended, self.weight, self.bias)
end

local TAKE = { position = { "integer", 1, positional = true } }
tokens.TakeToken = layer.define_stateless("TakeToken", TAKE, function(self, x)
   local batch, _, width = sizes_of(shape_of(x))
   local token <close> = x:slice(2, self.settings.position, self.settings.position)
   return token:reshape { batch, width }
end)

return tokens
