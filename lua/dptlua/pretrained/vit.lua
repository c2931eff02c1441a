--- Vision Transformers in the layouts of transformers, timm and Google's own files.
local LAYOUTS = require "dptlua.pretrained.vit_layouts"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local models = require "dptlua.models"

local vit = { name = "ViT" }

--- Google's, which its files do not carry.
vit.defaults = { method = "antialias", crop = 1, mean = 127.5, std = 127.5 }

vit.head = { "^head[./]", "^classifier%.", "^pooler%." }
vit.ignored = { "mask_token$" }
vit.options = { "dropout", "heads", "recompute" }

--- The published sizes whose heads have 64 features. timm's files do not say how many they have.
local HEAD_SIZE, USUAL_WIDTHS = 64, { [192] = true, [384] = true, [768] = true, [1024] = true }

--- Layouts that share their embeddings' names differ in those of their blocks.
---@param arrays dpt.PublishedArrays
---@return dpt.VitLayout?
local function layout_of(arrays)
   local first
   for _, layout in ipairs(LAYOUTS) do
      if arrays:has(layout.class) or arrays:has(layout.positions) then
         if arrays:has(layout.block:format(0) .. layout.qkv[1] .. layout.fields.weight) then
            return layout
         end
         first = first or layout
      end
   end
   return first
end

---@param arrays dpt.PublishedArrays
---@return boolean
function vit.recognises(arrays)
   return layout_of(arrays) ~= nil
end

--- The grid that the positions were learnt for.
---@param arrays dpt.PublishedArrays
---@param patch integer
---@param size integer[]? as published
---@return integer[]
local function grid_of(arrays, patch, size)
   local layout = layout_of(arrays) --[[@as dpt.VitLayout]]
   local cells = arrays:shape(layout.positions, 3)[2] - 1
   if size and cells > 0 and (size[1] // patch) * (size[2] // patch) == cells then
      return { size[1] // patch, size[2] // patch }
   end
   local side = cells > 0 and math.tointeger(math.sqrt(cells))
   if not side then
      local text = '%s: "%s" has %d positions, which are not a class token and a square grid'
      errors.raise(text, arrays.path, layout.positions, cells + 1)
   end
   return { side, side }
end

---@param arrays dpt.PublishedArrays
---@param facts dpt.Published
---@return dpt.PublishedDesign
function vit.design(arrays, facts)
   local layout = layout_of(arrays) --[[@as dpt.VitLayout]]
   local first = layout.block:format(0)
   ---@param layer string
   ---@return integer?
   local function outputs_of(layer)
      local name = layer .. layout.fields.weight
      return arrays:has(name) and arrays:shape(name, 2)[layout.is_flax and 2 or 1] or nil
   end
   local kernel = arrays:shape(layout.layers.patches .. layout.fields.weight, 4)
   local width, channels, patch = kernel[1], kernel[2], kernel[3]
   local heads = facts.heads
   if layout.is_flax then
      patch, channels, width = kernel[1], kernel[3], kernel[4]
      local bias = first .. layout.qkv[1] .. layout.fields.bias
      heads = arrays:shape(bias, 2)[1]
   end
   local patch_width = kernel[layout.is_flax and 2 or 4]
   if patch_width ~= patch then
      local text = "%s has patches of %d x %d pixels, and dptlua reads only square ones"
      errors.raise(text, arrays.path, patch, patch_width)
   end
   local grid, classes = grid_of(arrays, patch, facts.size), outputs_of(layout.layers.head)
   local skips_pre_logits = classes and layout.head_skips_pre_logits
   return {
      options = {
         patch = patch,
         width = width,
         depth = math.max(arrays:count(layout.blocks), 1),
         heads = heads or USUAL_WIDTHS[width] and width // HEAD_SIZE or nil,
         mlp = outputs_of(first .. layout.in_block["mlp.expand"]),
         pre_logits = not skips_pre_logits and outputs_of(layout.layers.pre_logits) or nil,
         epsilon = facts.epsilon,
      },
      channels = channels,
      classes = classes,
      size = { grid[1] * patch, grid[2] * patch },
   }
end

---@param design dpt.PublishedDesign
---@return dpt.Module
function vit.make(design)
   if not design.options.heads then
      errors.raise "the file does not say how many attention heads it has; give the option heads"
   end
   return models.vit(design.options)
end

--- The matrix that resamples a line linearly, with the ends staying the ends.
---@param from integer
---@param to integer
---@return dpt.Tensor
local function stretching(from, to)
   local rows = {}
   for row = 1, to do
      local centre = 1 + (row - 1) * (from - 1) / math.max(to - 1, 1)
      rows[row] = {}
      for column = 1, from do
         rows[row][column] = math.max(1 - math.abs(column - centre), 0)
      end
   end
   return core.tensor(rows, { device = "cpu" })
end

---@param positions dpt.Tensor {1 + cells, width}
---@param from integer[]
---@param to integer[]
---@return dpt.Tensor
local function resize_grid(positions, from, to)
   local width = positions:size(2)
   local grid = positions:slice(1, 2):reshape { from[1], -1 }
   grid = stretching(from[1], to[1]):matmul(grid):reshape { to[1], from[2], width }
   grid = stretching(from[2], to[2]):matmul(grid:permute({ 2, 1, 3 }):reshape { from[2], -1 })
   grid = grid:reshape({ to[2], to[1], width }):permute { 2, 1, 3 }
   return core.ops.concat { positions:slice(1, 1, 1), grid:reshape { -1, width } }
end

---@param arrays dpt.PublishedArrays
---@param shape integer[]
---@param task dpt.Filling
---@return dpt.Tensor
local function read_positions(arrays, shape, task)
   local layout, patch = layout_of(arrays), task.design.options.patch
   ---@cast layout -?
   local positions = arrays:take(layout.positions, { 1, 0, shape[2] }):reshape { -1, shape[2] }
   local from = { task.design.size[1] // patch, task.design.size[2] // patch }
   local to = { task.size[1] // patch, task.size[2] // patch }
   if from[1] == to[1] and from[2] == to[2] then
      return positions
   end
   table.insert(task.report.resized, "positions.table")
   return resize_grid(positions, from, to)
end

--- A layer's array in our order. `heads` cuts the dimension of that position in a Flax file.
---@param arrays dpt.PublishedArrays
---@param name string
---@param shape integer[] ours
---@param heads? { count: integer, cut: integer }
---@return dpt.Tensor
local function read_array(arrays, name, shape, heads)
   local is_flax = layout_of(arrays).is_flax
   local theirs, order = { table.unpack(shape) }, nil
   if #shape == 4 then
      theirs = is_flax and { shape[2], shape[3], shape[4], shape[1] }
         or { shape[1], shape[4], shape[2], shape[3] }
      order = is_flax and { 4, 1, 2, 3 } or { 1, 3, 4, 2 }
   elseif #shape == 2 and is_flax then
      theirs, order = { shape[2], shape[1] }, { 2, 1 }
   end
   local stored = { table.unpack(theirs) }
   if heads and is_flax then
      stored[heads.cut] = stored[heads.cut] // heads.count
      table.insert(stored, heads.cut, heads.count)
   end
   local array <close> = arrays:take(name, stored)
   local flat <close> = array:reshape(theirs)
   return order and flat:permute(order) or flat:detach()
end

---@param task dpt.Filling
---@param name string of one of the model's arrays
---@param shape integer[]
---@return dpt.Tensor?
function vit.read(task, name, shape)
   local arrays, layout, heads = task.arrays, layout_of(task.arrays), task.design.options.heads
   ---@cast layout -?
   if name == "class.token" then
      return arrays:take(layout.class, { 1, 1, shape[1] }):reshape(shape)
   elseif name == "positions.table" then
      return read_positions(arrays, shape, task)
   end
   local place, field = name:match "^(.*)%.([%w_]+)$"
   local number, inner = (place or ""):match "^block(%d+)%.(.+)$"
   local start = number and layout.block:format(number - 1) or ""
   local packed = inner == "attention.heads" and field:match "^qkv_(.*)"
   if packed then
      local parts, part_shape = {}, { shape[1] // #layout.qkv, shape[2] }
      for index, part in ipairs(layout.qkv) do
         local theirs = start .. part .. layout.fields[packed]
         parts[index] = read_array(arrays, theirs, part_shape, { count = heads, cut = #shape })
      end
      return core.ops.concat(parts)
   end
   local layer = number and layout.in_block[inner] or layout.layers[place]
   local by_head = inner == "attention.heads" and field == "weight" and { count = heads, cut = 1 }
   return layer
      and layout.fields[field]
      and read_array(arrays, start .. layer .. layout.fields[field], shape, by_head or nil)
end

return vit
