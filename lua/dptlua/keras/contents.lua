--- Gets the architecture or the weights out of any kind of Keras file.
local core = require "dptlua.core"
local decode = require "dptlua.keras.text"
local errors = require "dptlua.errors"
local files = require "dptlua.keras.files"
local paths = require "dptlua.paths"
local stored = require "dptlua.keras.stored"

local contents = {}

local MAX_CONFIG_BYTES, MAX_WEIGHTS_BYTES = 16 << 20, 16 << 30

---@param path string
---@param name string
---@param limit integer
---@return string
local function read_member(path, name, limit)
   local size = core.zip_member_size(path, name) or errors.raise("%s has no %s inside", path, name)
   if size > limit then
      errors.raise("%s: its %s is over the limit of %d MiB", path, name, limit >> 20)
   end
   return core.zip_member(path, name, size)
end

---@param path string
---@return any architecture
---@return any compiled what `model.compile` was given, if the file says
function contents.read_architecture(path)
   local kind = files.kind(path)
   local file <close> = kind == "model" and core.hdf5_open(path) or nil
   local compiled = file and file:has_attribute "training_config" and file:text "training_config"
   local text = file and file:text "model_config"
      or kind == "archive" and read_member(path, files.CONFIG, MAX_CONFIG_BYTES)
      or paths.read_text(path)
   local architecture = errors.about(path, function()
      return decode(text)
   end)
   if compiled then
      -- Python writes NaN and Infinity, as in an optimizer's settings, and JSON has neither.
      local is_read, settings = pcall(decode, compiled)
      return architecture, is_read and settings or nil
   end
   return architecture, type(architecture) == "table" and architecture.compile_config
end

---@param path string
---@return dpt.core.Hdf5
function contents.open_weights(path)
   if files.kind(path) == "archive" then
      return core.hdf5_open_bytes(path, read_member(path, files.WEIGHTS, MAX_WEIGHTS_BYTES))
   end
   local file = core.hdf5_open(path)
   if not stored.has_weights(file) then
      local _ <close> = file
      errors.raise("%s holds no weights of Keras's", path)
   end
   return file
end

return contents
