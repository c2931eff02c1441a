--- The Vision Transformer of Dosovitskiy et al., "An Image is Worth 16x16 Words".
local classifier = require "dptlua.models.classifier"
local errors = require "dptlua.errors"
local nn = require "dptlua.nn"
local options = require "dptlua.options"

local VARIANTS = {
   B_16 = { patch = 16, width = 768, depth = 12 },
   B_32 = { patch = 32, width = 768, depth = 12 },
   L_16 = { patch = 16, width = 1024, depth = 24 },
   L_32 = { patch = 32, width = 1024, depth = 24 },
}
local HEAD_SIZE, MLP_RATIO = 64, 4

---@class dpt.VitOptions
---@field [1]? integer the number of classes
---@field num_classes? integer
---@field variant? "B_16"|"B_32"|"L_16"|"L_32"
---@field patch? integer
---@field width? integer
---@field depth? integer
---@field heads? integer
---@field mlp? integer
---@field dropout? number
---@field epsilon? number
---@field pre_logits? boolean|integer
---@field recompute? boolean

---@type dpt.OptionKind
local SWITCH_OR_WIDTH = {
   "true, false or a width",
   function(value)
      return type(value) == "boolean" or math.type(value) == "integer" and value > 0
   end,
}

---@param given dpt.VitOptions
---@return table<string, any>
local function read_design(given)
   local design = options.read("models.vit", given, {
      num_classes = classifier.CLASSES,
      variant = { options.one_of(options.sorted_keys(VARIANTS)), "B_16" },
      patch = { "count" },
      width = { "count" },
      depth = { "count" },
      heads = { "count" },
      mlp = { "count" },
      dropout = { "fraction", 0.1 },
      epsilon = { "positive", 1e-6 },
      pre_logits = { SWITCH_OR_WIDTH },
      recompute = { "boolean" },
   })
   for key, value in pairs(VARIANTS[design.variant]) do
      design[key] = design[key] or value
   end
   design.heads = design.heads or math.max(design.width // HEAD_SIZE, 1)
   design.mlp = design.mlp or MLP_RATIO * design.width
   design.pre_logits = design.pre_logits == true and design.width or design.pre_logits
   if design.width % design.heads ~= 0 then
      errors.raise("models.vit: heads (%d) must divide width (%d)", design.heads, design.width)
   end
   return design
end

---@param design table<string, any>
---@param number integer
---@return dpt.Module
local function block(design, number)
   return nn.Sequential {
      name = "block" .. number,
      recompute = design.recompute,
      nn.Residual {
         name = "attention",
         nn.LayerNorm { name = "norm", epsilon = design.epsilon },
         nn.SelfAttention { design.heads, name = "heads" },
         nn.Dropout { design.dropout },
      },
      nn.Residual {
         name = "mlp",
         nn.LayerNorm { name = "norm", epsilon = design.epsilon },
         nn.Dense { design.mlp, name = "expand" },
         nn.GELU(),
         nn.Dropout { design.dropout },
         nn.Dense { design.width, name = "project" },
         nn.Dropout { design.dropout },
      },
   }
end

--- A Vision Transformer. Its `variant`, "B_16" by default, gives the sizes that are left out.
---@param given dpt.VitOptions
---@return dpt.Module
return function(given)
   local design = read_design(given)
   local layers = {
      nn.PatchEmbedding { design.width, patch = design.patch, name = "patches" },
      nn.ClassToken { name = "class" },
      nn.PositionEmbedding { name = "positions" },
   }
   for number = 1, design.depth do
      table.insert(layers, block(design, number))
   end
   -- The norm treats each token alone, so the others need not go through it.
   table.insert(layers, nn.TakeToken { 1 })
   table.insert(layers, nn.LayerNorm { name = "norm", epsilon = design.epsilon })
   if design.pre_logits then
      table.insert(layers, nn.Dense { design.pre_logits, name = "pre_logits" })
      table.insert(layers, nn.Tanh())
   end
   table.insert(layers, nn.Cast { "f32" })
   return classifier.finish(layers, design.num_classes)
end
