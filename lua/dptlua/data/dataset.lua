--- Datasets: a source's samples, seen through transforms.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"
local preview = require "dptlua.data.preview"

--- The fields that start with an underscore belong to the library.
---@class dpt.Dataset
---@field classes string[] the class names; label 0 is the first
---@field _source userdata
---@field _transforms dpt.Transform[]
---@field _augment boolean
---@field _is_in_shards boolean? its samples lie in files that hold many each
---@operator len: integer
local Dataset = { __name = "dptlua.dataset" }

---@param source userdata
---@param classes string[]
---@return dpt.Dataset
local function new(source, classes)
   local fields = { classes = classes, _source = source, _transforms = {}, _augment = true }
   return setmetatable(fields, Dataset)
end

---@param dataset dpt.Dataset
---@param changes table
---@return dpt.Dataset
local function changed(dataset, changes)
   changes.classes = table.move(dataset.classes, 1, #dataset.classes, 1, {})
   for _, key in ipairs { "_source", "_transforms", "_augment", "_is_in_shards" } do
      if changes[key] == nil then
         changes[key] = dataset[key]
      end
   end
   return setmetatable(changes, Dataset)
end

--- Copies checked transforms, whose fields are plain values and lists of numbers.
---@param transforms dpt.Transform[]
---@return dpt.Transform[]
local function copy_transforms(transforms)
   local copies = {}
   for index, transform in ipairs(transforms) do
      copies[index] = {}
      for key, value in pairs(transform) do
         copies[index][key] = type(value) == "table" and { table.unpack(value) } or value
      end
   end
   return copies
end

--- The name of the class that has this label.
---@param label integer from 0
---@return string
function Dataset:class_name(label)
   local name = type(label) == "number" and self.classes[label + 1]
   if not name then
      local text = "class_name: the label must be an integer from 0 to %d, not %s"
      errors.raise(text, #self.classes - 1, core.describe(label))
   end
   return name --[[@as string]]
end

--- A new dataset, with these transforms after this one's.
---@param transforms dpt.Transform[]
---@return dpt.Dataset
function Dataset:map(transforms)
   options.check("map: the transforms", transforms, "list")
   local all = { table.unpack(self._transforms) }
   table.move(transforms, 1, #transforms, #all + 1, all)
   core.dataset_check(self._source, all)
   return changed(self, { _transforms = copy_transforms(all) })
end

--- The same samples, with random transforms in their deterministic forms.
---@return dpt.Dataset
function Dataset:without_augmentation()
   return changed(self, { _augment = false })
end

local DRAW = { seed = { "integer", 0 } }

--- So many samples drawn at random, in their order; or all, if there are no more.
---@param count integer
---@param given? { seed: integer? }
---@return dpt.Dataset
function Dataset:subset(count, given)
   count = options.check("subset: the count", count, "count")
   local seed = options.read("subset", given, DRAW).seed
   return changed(
      self,
      { _source = count < #self and core.source_draw(self._source, count, seed, true) or nil }
   )
end

--- Holds out a random part of the samples.
---@param fraction number
---@param given? { seed: integer? }
---@return dpt.Dataset rest
---@return dpt.Dataset held_out
function Dataset:split(fraction, given)
   local count =
      math.floor(options.check("split: the fraction", fraction, "fraction") * #self + 0.5)
   local seed = options.read("split", given, DRAW).seed
   if count < 1 or count >= #self then
      errors.raise("split: holding out %g of %d samples leaves one side empty", fraction, #self)
   end
   return changed(self, { _source = core.source_draw(self._source, count, seed, false) }),
      changed(self, { _source = core.source_draw(self._source, count, seed, true) })
end

--- The shape of one input after the transforms, or a list of shapes if there are several.
---@return integer[]
function Dataset:shape()
   local shapes = {}
   for index, input in ipairs((core.dataset_layout(self._source, self._transforms))) do
      shapes[index] = input.shape
   end
   return #shapes == 1 and shapes[1] or shapes
end

--- Collective. Draws some samples, as a model would see them, into a PNG file.
---@param path string
function Dataset:preview(path)
   preview(self, options.check("preview: the path", path, "string"))
end

--- The transforms as plain data, which `map` accepts.
---@return dpt.Transform[]
function Dataset:preprocessing()
   return copy_transforms(self._transforms)
end

---@class dpt.LoaderOptions
---@field batch integer samples over all ranks
---@field shuffle? boolean
---@field samples_per_epoch? integer at most
---@field seed? integer
---@field readers? integer threads that decode and transform
---@field prefetch? integer batches prepared ahead
---@field device? string
---@field dtype? string of the images: "f32" or "bf16"

--- Makes a loader, whose threads prepare this rank's share of each batch.
---@param settings dpt.LoaderOptions
---@return dpt.Loader
function Dataset:loader(settings)
   settings = options.read("loader", settings, {
      batch = { "count", required = true },
      shuffle = { "boolean" },
      samples_per_epoch = { "count" },
      seed = { "integer" },
      readers = { "count" },
      prefetch = { "whole" },
      device = { "string" },
      dtype = { options.one_of { "f32", "bf16" } },
   })
   return core.loader_create(self._source, self._transforms, self._augment, settings)
end

options.guard_methods(Dataset, "dataset", function(value)
   return getmetatable(value) == Dataset
end)
Dataset.__index = Dataset

function Dataset:__len()
   return core.source_count(self._source)
end

function Dataset:__tostring()
   return ("dataset of %d samples in %d classes"):format(#self, #self.classes)
end

--- One of several parts that have each sample once between them. Shards are cut into runs, so that
--- a part needs few of them. Other samples are dealt in turn, since they may be in order of class.
---@param dataset dpt.Dataset
---@param count integer
---@param first integer of its run
---@param number integer
---@param parts integer
---@return dpt.Dataset
local function part(dataset, count, first, number, parts)
   local start, stride = number, parts
   if dataset._is_in_shards then
      start, stride = first, 1
   end
   local source = parts > 1 and core.source_slice(dataset._source, start, count, stride) or nil
   return changed(dataset, { _source = source })
end

return { new = new, part = part }
