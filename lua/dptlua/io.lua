--- Arrays in HDF5, npy, npz and safetensors files.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"

local arrays = {}

local FORMAT_OF_EXTENSION =
   { h5 = "hdf5", hdf5 = "hdf5", npy = "npy", npz = "npz", safetensors = "safetensors" }

--- A slash makes a group, and HDF5 would quietly drop an empty part or a ".".
---@param name string
---@param named table<string, dpt.Tensor>
local function check_hdf5_name(name, named)
   if ("/" .. name .. "/"):find "/%.?/" then
      errors.raise('io.save: "%s" is not a name for HDF5, as "group/array" would be', name)
   end
   for slash in name:gmatch "()/" do
      local group = name:sub(1, slash - 1)
      if named[group] then
         errors.raise('io.save: "%s" cannot be both an array and the group of "%s"', group, name)
      end
   end
end

---@param named any
---@param format string
---@return string[] names in order
---@return dpt.Tensor[] tensors
local function flatten(named, format)
   if format == "npy" then
      if not core.is_tensor(named) then
         errors.raise("io.save: an npy file takes one tensor, not %s", core.describe(named))
      end
      return { "" }, { named }
   elseif type(named) ~= "table" then
      local text = "io.save: this format takes a table such as { x = tensor }, not %s"
      errors.raise(text, core.describe(named))
   end
   for name in pairs(named) do
      if type(name) ~= "string" or name == "" or not utf8.len(name) then
         errors.raise("io.save: a name must be UTF-8 text, not %s", core.describe(name))
      end
   end
   local names, tensors = options.sorted_keys(named), {}
   for index, name in ipairs(names) do
      tensors[index] = named[name]
      if not core.is_tensor(named[name]) then
         errors.raise('io.save: "%s" must be a tensor, not %s', name, core.describe(named[name]))
      elseif format == "hdf5" then
         check_hdf5_name(name, named)
      elseif format == "safetensors" and name == "__metadata__" then
         errors.raise('io.save: safetensors reserves the name "%s"', name)
      end
   end
   return names, tensors
end

--- Reads an HDF5, npz or safetensors file as a table of tensors by name, or an npy file as one
--- tensor. The format is known by the content.
---@param path string
---@param given? { names?: string[] } the arrays to read, instead of all
---@return any
function arrays.load(path, given)
   options.check("io.load: the path", path, "string")
   return core.arrays_load(path, options.read("io.load", given, { names = { "list" } }).names)
end

--- Writes a file, whole or not at all, in the format of its extension: `.h5`, `.hdf5`, `.npz`,
--- `.safetensors` or `.npy`. It writes on whichever rank calls it.
---@param path string
---@param named table<string, dpt.Tensor>|dpt.Tensor one tensor for `.npy`
function arrays.save(path, named)
   options.check("io.save: the path", path, "string")
   local format = FORMAT_OF_EXTENSION[path:lower():match "%.(%w+)$"]
   if not format then
      errors.raise("io.save: %s must end in .h5, .hdf5, .npy, .npz or .safetensors", path)
   end
   core.arrays_save(path, format, flatten(named, format))
end

return arrays
