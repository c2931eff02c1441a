--- Installs this build in a prefix, moves that, and uses it. tests/packages has slower checks.
local files = require "support.files"
local process = require "support.process"

if os.getenv "DPTLUA_SANITIZED" == "1" then
   pending "the release build is the one that is installed"
   return
end

local BUILD = process.executable:match "^(.*)/"
local EPOCH = [[
   local dpt = require "dptlua"
   local nn = dpt.nn
   local args = dpt.cli("Train", { epochs = 2, batch = 16 }):parse()
   local x = dpt.randn { 64, 6, 6, 8 }
   dpt.fit {
      args = args,
      model = nn.Sequential { nn.Conv2d { 8 }, nn.BatchNorm(), nn.Flatten(), nn.Dense { 8 } },
      train = dpt.data.from_tensors(x, dpt.ops.global_avg_pool(x):argmax(-1)),
      optimizer = dpt.optim.Adam {},
   }
]]

local function run(words, options)
   return process.succeeded(process.run(words, options))
end

local prefix, libraries, example

setup(function()
   local folder = files.temp_folder()
   -- Naming the only component spares the list of files that a real installation left.
   run { "cmake", "--install", BUILD, "--prefix", folder .. "/first", "--component", "Unspecified" }
   prefix = folder .. "/moved"
   assert(os.rename(folder .. "/first", prefix))
   libraries = run({ "find", prefix, "-name", "libdptlua.so" }).stdout:match "^(.*)/"
   example = prefix .. "/share/dptlua/examples/embed"
end)

local function lua(arguments, options)
   options = options or {}
   options.env = { LUA_CPATH_5_4 = libraries .. "/lua/5.4/?.so;;" }
   return process.run({ "lua5.4", table.unpack(arguments) }, options)
end

local function exported(path)
   local names = {}
   for name in run({ "nm", "--dynamic", "--defined-only", path }).stdout:gmatch "(%S+)\n" do
      names[#names + 1] = name
   end
   table.sort(names)
   return names
end

describe("a moved prefix", function()
   it("has the stubs, and a command that uses the library beside them", function()
      local code = "print(debug.getinfo(dpt.fit, 'S').source)"
      local source = run({ prefix .. "/bin/dptlua", "-e", code }).stdout
      assert.equal(("@%s/dptlua/lua/dptlua/fit.lua\n"):format(libraries), source)
      assert.is_true(files.exists(libraries .. "/dptlua/lua/meta/core.lua"))
   end)

   it("finds its plug-in there", function()
      files.write(libraries .. "/dptlua/libdptlua_cuda.so", "")
      local result = process.run { prefix .. "/bin/dptlua", "-e", "dpt.set_device 'cuda'" }
      os.remove(libraries .. "/dptlua/libdptlua_cuda.so")
      assert(
         result.stderr:find "no NVIDIA driver" or result.stderr:find "cannot load",
         result.stderr
      )
   end)

   it("exports just what the header declares, under a versioned name", function()
      local declared = {}
      for name in files.read(prefix .. "/include/dptlua.h"):gmatch "\nDPTLUA_API [^(]-([%w_]+)%(" do
         declared[#declared + 1] = name
      end
      table.sort(declared)
      assert.same(declared, exported(libraries .. "/libdptlua.so.0"))
      assert.same({ "luaopen_dptlua" }, exported(libraries .. "/lua/5.4/dptlua.so"))
   end)
end)

describe("the module in the stock interpreter", function()
   it("sets no globals, keeps the collector's mode, and brings no second Lua", function()
      local result = lua {
         "-e",
         [[setmetatable(_G, { __newindex = function(_, name) error(name) end })
           for _, mode in ipairs { "incremental", "generational" } do
              collectgarbage(mode)
              package.loaded.dptlua = nil
              local x = require("dptlua").ones { 512, 512 }
              print(x:matmul(x):max():item(), collectgarbage(mode))
           end
           local folder = debug.getinfo(require("dptlua").fit).source:match "^@(.*)/"
           for path in io.popen("cd '" .. folder .. "' && find . -name '*.lua'"):lines() do
              require("dptlua" .. path:sub(2, -5):gsub("/init$", ""):gsub("/", "."))
           end
           assert(not io.open("/proc/self/maps"):read("a"):find "liblua5.4.so")]],
      }
      assert.equal("512.0\tincremental\n512.0\tgenerational\n", process.succeeded(result).stdout)
   end)

   for ranks = 1, 2 do
      it(("trains to the same bits as the command, on %d"):format(ranks), function()
         local options = { cwd = files.temp_folder(), ranks = ranks > 1 and ranks or nil }
         files.write(options.cwd .. "/job.lua", EPOCH)
         run({ prefix .. "/bin/dptlua", "job.lua", "--out", "command" }, options)
         process.succeeded(lua({ "job.lua", "--out", "module" }, options))
         run({ "cmp", "command/model.h5", "module/model.h5" }, { cwd = options.cwd })
         assert.matches('"ranks": ?' .. ranks, files.read(options.cwd .. "/module/summary.json"))
      end)
   end

   it("ends the job when one rank has an error", function()
      local code = [[
         local dist = require("dptlua").dist
         assert(dist.rank() == 0, "only here")
         dist.barrier()
      ]]
      local result = lua({ "-e", code }, { ranks = 2, timeout = 60 })
      assert.equal(1, result.status)
      assert.matches("only here", result.stderr)
   end)
end)

describe("a host program", function()
   --- Compiles with the flags of pkg-config, and returns the program.
   local function compile(compiler, source)
      local script = '"$@" -Wall -Wextra -pedantic -Werror -o host'
         .. " $(pkg-config --cflags --libs dptlua)"
         .. " -Wl,-rpath,$(pkg-config --variable=libdir dptlua)"
      local options = { env = { PKG_CONFIG_PATH = libraries .. "/pkgconfig" } }
      return run({ "sh", "-c", script, "sh", compiler, source }, options).cwd .. "/host"
   end

   local function check_learning(program, ranks)
      local words = { program, example .. "/surrogate.lua", "--steps", 500, "--threads", 1 }
      local output = run(words, { ranks = ranks }).stdout
      local sites, relative_error = output:match "state of (%d+) sites: (%S+)"
      assert.equal(256 * ranks, tonumber(sites))
      assert(tonumber(relative_error) < 0.02, output)
   end

   it("builds with CMake, and learns on one rank", function()
      local build = files.temp_folder()
      run { "cmake", "-S", example, "-B", build, "-DCMAKE_PREFIX_PATH=" .. prefix }
      run { "cmake", "--build", build }
      check_learning(build .. "/simulation", 1)
   end)

   it("builds with pkg-config, and learns on two", function()
      check_learning(compile("mpicc", example .. "/simulation.c"), 2)
   end)

   it("in C++ lends some of its ranks, and gets them back after a signal and an error", function()
      local program = compile("mpicxx", files.root .. "/tests/packages/ranks_host.cpp")
      local output = run({ program }, { ranks = 3 }).stdout
      assert.equal(2, process.count(output, "rank 1 is 0 of 2, and predicts 2\n"))
      assert.equal(2, process.count(output, "rank 2 is 1 of 2, and predicts 8\n"))
   end)

   it("runs as the manual shows", function()
      local source = files.read(files.root .. "/docs/embedding.md"):match "```c\n(.-)```"
      local program = compile("cc", files.write(files.temp_folder() .. "/host.c", source))
      assert.equal("14\n", run({ program }).stdout)
   end)
end)
