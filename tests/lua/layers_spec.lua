local files = require "support.files"
local lfs = require "lfs"

--- A folder may include only from itself and from the rows above it.
local ROWS = {
   { "core" },
   { "backend" },
   { "backend/cpu", "backend/cuda" },
   { "dist" },
   { "ops" },
   { "optim" },
   { "io" },
   { "data" },
   { "lua" },
   { "api" },
   { "cli" },
}

local LUA_HEADERS = { ["lua.h"] = true, ["lauxlib.h"] = true, ["lualib.h"] = true }

local row_of = {}
for row, layers in ipairs(ROWS) do
   for _, layer in ipairs(layers) do
      row_of[layer] = row
   end
end

--- The innermost layer that holds a path under src.
local function layer_of(path)
   local folder = path:match "^(.*)/"
   return folder and (row_of[folder] and folder or layer_of(folder))
end

--- Why the file at `path` may not include `header`, or nil if it may.
local function objection(path, header, is_quoted)
   local from, to = layer_of(path), layer_of(header)
   if not from then
      return "is in no layer"
   elseif LUA_HEADERS[header:match "[^/]*$"] then
      return row_of[from] < row_of.lua and "is below the bindings" or nil
   elseif header == "dptlua.h" then
      return row_of[from] < row_of.api and "is below the public interface" or nil
   elseif header:find "%.%./" or (is_quoted and not to) then
      return "must name the header from src"
   elseif not to or to == from then
      return nil
   elseif from == "cli" then
      return "may use only the public interface"
   end
   return row_of[to] >= row_of[from] and "is not above " .. to or nil
end

local function sources(folder, found)
   for _, name in ipairs(files.list(files.root .. "/src/" .. folder)) do
      local path = folder .. name
      if lfs.attributes(files.root .. "/src/" .. path, "mode") == "directory" then
         sources(path .. "/", found)
      else
         found[#found + 1] = { path = path, text = files.read(files.root .. "/src/" .. path) }
      end
   end
   return found
end

describe("the layers", function()
   it("have a rule that tells good includes from bad", function()
      assert.is_nil(objection("ops/a.c", "core/tensor.h", true))
      assert.is_nil(objection("backend/cpu/simd/a.c", "backend/cpu/b.h", true))
      assert.is_nil(objection("lua/a.c", "lua.h", false))
      assert.is_nil(objection("cli/a.c", "dptlua.h", true))
      assert.is_string(objection("core/a.c", "ops/tape.h", true))
      assert.is_string(objection("core/a.c", "ops/tape.h", false))
      assert.is_string(objection("core/a.c", "core/../ops/tape.h", true))
      assert.is_string(objection("backend/a.c", "backend/cpu/b.h", true))
      assert.is_string(objection("backend/cuda/a.cu", "backend/cpu/b.h", true))
      assert.is_string(objection("data/a.c", "lua5.4/lauxlib.h", false))
      assert.is_string(objection("cli/a.c", "core/status.h", true))
      assert.is_string(objection("extras/a.c", "stdio.h", false))
   end)

   it("include only from the layers that they stand on", function()
      local faults, checked = {}, 0
      for _, source in ipairs(sources("", {})) do
         for opening, header in source.text:gmatch '#%s*include%s*([<"])(.-)[>"]' do
            local reason = objection(source.path, header, opening == '"')
            if reason then
               faults[#faults + 1] = ("%s includes %s but %s"):format(source.path, header, reason)
            end
            checked = checked + 1
         end
      end
      assert.same({}, faults)
      assert.is_true(checked > 0)
   end)

   it("leave exiting to the command", function()
      -- A forked helper's own end, and the end of a stalled job if MPI_Abort returns.
      local ENDS_ITSELF = { ["dist/launcher.c"] = true, ["dist/watchdog.c"] = true }
      local faults = {}
      for _, source in ipairs(sources("", {})) do
         local code = source.text:gsub("/%*.-%*/", "")
         code = ENDS_ITSELF[source.path] and code:gsub(" _exit%(", "", 1) or code
         for _, name in ipairs { "exit", "_exit", "_Exit", "quick_exit", "abort", "assert" } do
            if layer_of(source.path) ~= "cli" and code:find("%f[%w_]" .. name .. "%(") then
               faults[#faults + 1] = ("%s calls %s"):format(source.path, name)
            end
         end
      end
      assert.same({}, faults)
   end)
end)
