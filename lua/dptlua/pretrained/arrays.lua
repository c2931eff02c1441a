--- The arrays of a published file, read one at a time, with a note of those that were not.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local options = require "dptlua.options"
local scope = require "dptlua.scope"

---@class dpt.PublishedArrays
---@field path string
---@field private stored table<string, string> names in the file, by their names without a wrapper
---@field private taken table<string, true>
local Arrays = {}
Arrays.__index = Arrays

--- What DDP, torch.compile, transformers' classifiers and Flax put before names.
local WRAPPERS = { "^module%.", "^_orig_mod%.", "^vit%.", "^opt/target/", "^params/" }

---@param path string
---@return dpt.PublishedArrays
function Arrays.open(path)
   local stored = {}
   for _, name in ipairs((core.array_names(path))) do
      local plain = name
      for _, wrapper in ipairs(WRAPPERS) do
         plain = plain:gsub(wrapper, "")
      end
      stored[plain] = name
   end
   return setmetatable({ path = path, stored = stored, taken = {} }, Arrays)
end

---@param name string
---@return boolean
function Arrays:has(name)
   return self.stored[name] ~= nil
end

--- How many of the numbered parts there are, such as blocks; a gap among them is found later.
---@param pattern string captures a number from 0
---@return integer
function Arrays:count(pattern)
   local numbers = {}
   for name in pairs(self.stored) do
      numbers[name:match(pattern) or ""] = true
   end
   return #options.sorted_keys(numbers) - (numbers[""] and 1 or 0)
end

--- As f32 on the CPU.
---@param name string
---@param shape integer[] what it must have; 0 stands for any size
---@return dpt.Tensor
function Arrays:take(name, shape)
   local stored = self.stored[name]
      or errors.raise('%s has no array "%s", which the model needs', self.path, name)
   local _ <close> = scope.switch(core.set_default_device, "cpu")
   local array <close> = core.arrays_load(self.path, { stored })[stored]
   local found, wanted = array:shape(), {}
   local fits = #found == #shape and array:numel() > 0
   for index, size in ipairs(shape) do
      wanted[index] = size > 0 and size or "any"
      fits = fits and (size == 0 or size == found[index])
   end
   if not fits then
      local text = '%s: "%s" has shape %s, but the model needs %s'
      errors.raise(text, self.path, stored, format.shape(found), format.shape(wanted))
   elseif array:dtype() ~= "f32" and array:dtype() ~= "bf16" then
      errors.raise('%s: "%s" holds integers; quantised weights are not read', self.path, stored)
   end
   self.taken[name] = true
   return array:to "f32"
end

--- The shape of an array, which is still left to be taken.
---@param name string
---@param rank integer
---@return integer[]
function Arrays:shape(name, rank)
   local array <close> = self:take(name, { ("\0"):rep(rank):byte(1, -1) })
   self.taken[name] = nil
   return array:shape()
end

--- The names that have not been taken, in order.
---@return string[]
function Arrays:left()
   local names = {}
   for _, name in ipairs(options.sorted_keys(self.stored)) do
      names[#names + 1] = not self.taken[name] and name or nil
   end
   return names
end

return Arrays
