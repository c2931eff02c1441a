--- LuaFileSystem, without the global `lfs` that loading it sets.
local GLOBALS = 2 -- their place in the registry, where C code looks

---@return table<string, function>
local function require_quietly()
   local registry, loaded = debug.getregistry(), package.loaded
   local globals, former = registry[GLOBALS], loaded.lfs
   registry[GLOBALS] = setmetatable({}, { __index = globals })
   local is_loaded, result = pcall(require, "lfs")
   registry[GLOBALS] = globals
   loaded.lfs = former -- so that a script's own `require` does all that it usually does
   if not is_loaded then
      error(result, 0)
   end
   return result
end

return require_quietly()
