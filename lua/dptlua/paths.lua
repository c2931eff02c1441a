--- Paths, folders and small text files.
local errors = require "dptlua.errors"
local lfs = require "dptlua.filesystem"

local paths = {}

local MAX_TEXT_BYTES = 1 << 24

---@param path string
---@return boolean
function paths.is_folder(path)
   return lfs.attributes(path, "mode") == "directory"
end

---@param path string
---@return boolean
function paths.is_file(path)
   return lfs.attributes(path, "mode") == "file"
end

--- `name` itself if it is absolute.
---@param folder string
---@param name string
---@return string
function paths.join(folder, name)
   if name:find "^/" or folder == "." then
      return name
   end
   return (folder:gsub("/+$", "")) .. "/" .. name
end

---@param path string
---@return string folder
---@return string name
function paths.split(path)
   local folder, name = path:match "^(.*/)([^/]*)$"
   return folder or ".", name or path
end

--- The sorted names in a folder, hidden ones too; none if there is no such folder.
---@param folder string
---@return string[]
function paths.list(folder)
   local names = {}
   if paths.is_folder(folder) then
      local is_open, next_name, handle = pcall(lfs.dir, folder)
      if not is_open then
         errors.raise("%s", next_name)
      end
      for name in next_name, handle do
         names[#names + 1] = name ~= "." and name ~= ".." and name or nil
      end
   end
   table.sort(names)
   return names
end

--- Makes a folder and those above it.
---@param path string
function paths.make_folders(path)
   for last in (path .. "/"):gmatch "()[^/]/" do
      local part = path:sub(1, last --[[@as integer]])
      local is_made, reason = lfs.mkdir(part)
      if not is_made and not paths.is_folder(part) then
         errors.raise("cannot make the folder %s: %s", part, reason)
      end
   end
end

--- A file of UTF-8 text, without any byte order mark.
---@param path string
---@return string
function paths.read_text(path)
   local file <close>, reason = io.open(path, "rb")
   if not file then
      errors.raise("cannot read %s", reason)
   end
   ---@cast file file*
   local text, failure = file:read(MAX_TEXT_BYTES + 1)
   text = text or failure and errors.raise("cannot read %s: %s", path, failure) or ""
   if #text > MAX_TEXT_BYTES then
      errors.raise("%s is over the limit of %d MiB", path, MAX_TEXT_BYTES >> 20)
   elseif text:find "%z" or not utf8.len(text) then
      errors.raise("%s is not UTF-8 text; save it as that", path)
   end
   return (text:gsub("^\u{FEFF}", ""))
end

return paths
