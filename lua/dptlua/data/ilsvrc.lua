--- `ilsvrc.json`: the lists of an ImageNet job, and how to load them.
local errors = require "dptlua.errors"
local json = require "dptlua.json"
local options = require "dptlua.options"
local paths = require "dptlua.paths"

local ilsvrc = {}

local IGNORED = { "anything" }

---@type table<string, dpt.OptionRule>
local RULES = {
   train_filelist = { "string", required = true },
   test_filelist = { "string" },
   crop_image_size = { "pair" },
   batch_size = { "count" },
   num_parallel_readers = { "count" },
   prefetch_buffer_size = { "whole" },
   num_classes = { "count" },
   num_channels = { "count" },
   -- Every epoch is shuffled as a whole.
   handler = IGNORED,
   shuffle_buffer = IGNORED,
   reshuffle_each_iteration = IGNORED,
}

---@param path any
---@return boolean
function ilsvrc.is_named(path)
   return type(path) == "string" and path:lower():find "%.json$" ~= nil
end

--- The keys under `data`. The lists' paths start from the file's folder.
---@param path string
---@return table<string, any>
function ilsvrc.read(path)
   local document, problem = json.decode(paths.read_text(path))
   if type(document) ~= "table" or type(document.data) ~= "table" then
      local text = "%s is no data configuration: %s"
      errors.raise(text, path, problem or 'it has no "data" with a "train_filelist"')
   end
   local config, folder = options.read(path .. ": data", document.data, RULES), paths.split(path)
   config.train_filelist = paths.join(folder, config.train_filelist)
   config.test_filelist = config.test_filelist and paths.join(folder, config.test_filelist)
   return config
end

--- The standard flags that the file sets.
---@param path string
---@return table<string, integer>
function ilsvrc.flags(path)
   local config = ilsvrc.read(path)
   local size = config.crop_image_size
   return {
      size = type(size) ~= "table" and size or size and size[1] == size[2] and size[1] or nil,
      batch_per_rank = config.batch_size,
      readers = config.num_parallel_readers,
      prefetch = config.prefetch_buffer_size,
   }
end

return ilsvrc
