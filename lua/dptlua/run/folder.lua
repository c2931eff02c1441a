--- The folder that a run writes. Only rank 0 has one.
local errors = require "dptlua.errors"
local json = require "dptlua.json"
local lfs = require "dptlua.filesystem"
local paths = require "dptlua.paths"

---@class dpt.RunFolder
---@field path string
---@field private lock file*
---@field private open_files file*[]
local Folder = {}
Folder.__index = Folder

--- Making the folder is what claims its name, so runs that start together get one each.
---@return string
local function make_new_folder()
   paths.make_folders "runs"
   local script = (rawget(_G, "arg") or {})[0] or ""
   local stem = ("runs/%s-%s"):format(
      script:match "([^/]+)%.lua$" or script:match "^%a+$" or "run",
      os.date "%Y%m%d-%H%M%S"
   )
   local path, attempt = stem, 1
   while true do
      local is_made, reason = lfs.mkdir(path)
      if is_made then
         return path
      elseif not lfs.symlinkattributes(path) then
         errors.raise("cannot make the folder %s: %s", path, reason)
      end
      attempt = attempt + 1
      path = ("%s-%d"):format(stem, attempt)
   end
end

---@param path string
---@param mode? "a"
---@return file*
local function create(path, mode)
   local file, reason = io.open(path, mode or "w")
   if not file then
      errors.raise("cannot write %s", reason)
   end
   return file --[[@as file*]]
end

---@param file file*
---@param path string
---@param text string
local function write(file, path, text)
   local is_written, reason = file:write(text, "\n")
   if is_written then
      is_written, reason = file:flush()
   end
   if not is_written then
      errors.raise("cannot write %s: %s", path, reason)
   end
end

--- Some file systems have no locks; only a lock that another process holds is a reason to stop.
---@param path string
---@return file*
local function claim(path)
   local file = create(path .. "/.lock")
   local is_locked, reason = lfs.lock(file, "w")
   if not is_locked and (reason:find "temporarily unavailable" or reason:find "denied") then
      file:close()
      errors.raise("another run is writing to %s; choose another --out", path)
   end
   return file
end

---@param path string? a new folder under runs/ if it is nil
---@return dpt.RunFolder
function Folder.open(path)
   if path then
      paths.make_folders(path)
   end
   path = path or make_new_folder()
   return setmetatable({ path = path, lock = claim(path), open_files = {} }, Folder)
end

---@param name string
---@return string path
function Folder:make_folder(name)
   paths.make_folders(self.path .. "/" .. name)
   return self.path .. "/" .. name
end

--- Writes a file under another name first, so that a kill leaves the old one or the new.
---@param path string
---@param fill fun(add: fun(line: string))
local function replace(path, fill)
   local draft = path .. ".draft"
   do
      local file <close> = create(draft)
      fill(function(line)
         write(file, path, line)
      end)
   end
   local is_renamed, reason = os.rename(draft, path)
   if not is_renamed then
      errors.raise("cannot write %s: %s", path, reason)
   end
end

---@param name string
---@param value table
function Folder:write_json(name, value)
   replace(self.path .. "/" .. name, function(add)
      add(json.encode(value, true))
   end)
end

--- Keeps the lines that are wanted, and never a last one that was cut short.
---@param name string
---@param is_wanted fun(line: string): boolean
function Folder:filter_lines(name, is_wanted)
   local path = self.path .. "/" .. name
   local old <close> = io.open(path)
   if old then
      replace(path, function(add)
         for line in old:lines "L" do
            if line:sub(-1) == "\n" and is_wanted(line) then
               add(line:sub(1, -2))
            end
         end
      end)
   end
end

---@class dpt.LineFile
---@field add fun(self: dpt.LineFile, line: string)

--- A file that stays open as long as the folder.
---@param name string
---@param appends boolean
---@return dpt.LineFile
function Folder:open_lines(name, appends)
   local path = self.path .. "/" .. name
   local file = create(path, appends and "a" or nil)
   table.insert(self.open_files, file)
   return {
      add = function(_, line)
         write(file, path, line)
      end,
   }
end

function Folder:close()
   for _, file in ipairs(self.open_files) do
      file:close()
   end
   self.lock:close()
end

return Folder
