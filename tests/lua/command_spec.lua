local files = require "support.files"
local lfs = require "lfs"
local process = require "support.process"

local function output_of(arguments, options)
   return process.succeeded(process.dptlua(arguments, options)).stdout
end

describe("dptlua", function()
   it("gives a script its arguments as lua does", function()
      local result = process.script(
         "print(arg[-1], arg[0], #arg, select('#', ...)) print(...)",
         { "two words", "$(echo x) 'y'", "", "--help" }
      )
      assert.equal(
         process.executable .. "\tscript.lua\t4\t4\ntwo words\t$(echo x) 'y'\t\t--help\n",
         process.succeeded(result).stdout
      )
   end)

   it("runs each -e in order before the script, with the global dpt", function()
      local script = files.write(files.temp_folder() .. "/s.lua", "print(x, arg[-1])")
      local stdout = output_of { "-e", "x = dpt.ones{3}:sum():item()", "-ex = x + 1", script }
      assert.equal("4.0\t-ex = x + 1\n", stdout)
   end)

   it("sets no global for a script", function()
      assert.equal("nil\n", process.script("require 'dptlua' print(dpt)").stdout)
   end)

   it("runs standard input as a script", function()
      assert.equal("3\n", output_of({}, { stdin = "local a = 1\nprint(a + 2)" }))
      assert.equal("-\tx\n", output_of({ "-", "x" }, { stdin = "print(arg[0], ...)" }))
   end)

   it("takes the word after -- for the script", function()
      local cwd = files.temp_folder()
      files.write(cwd .. "/-i", "print 'ran'")
      assert.equal("ran\n", output_of({ "--", "-i" }, { cwd = cwd }))
   end)

   it("accepts a byte-order mark, a #! line and CRLF", function()
      local result = process.script "\xEF\xBB\xBF#!/usr/bin/env dptlua\r\nprint(1)\r\n"
      assert.equal("1\n", process.succeeded(result).stdout)
   end)

   it("shows its version and help", function()
      assert.matches("^dptlua %d+%.%d+%.%d+ %(Lua 5%.4%.%d+%)\n$", output_of { "--version" })
      assert.matches("^Usage: dptlua", output_of { "--help" })
   end)

   it("exits with 2 on wrong usage", function()
      for word, text in pairs { ["--epochs"] = "unknown option '--epochs'", ["-e"] = "-e needs" } do
         local result = process.dptlua { word }
         assert.equal(2, result.status)
         assert.matches(text, result.stderr, 1, true)
         assert.equal("", result.stdout)
      end
   end)

   it("passes on the status of os.exit", function()
      assert.equal(7, process.dptlua({ "-e", "os.exit(7)" }).status)
   end)

   it("runs the collector in generational mode", function()
      assert.equal("generational\n", output_of { "-e", "print(collectgarbage 'incremental')" })
   end)

   it("loads C modules", function()
      assert.equal("directory\n", output_of { "-e", "print(require'lfs'.attributes('/', 'mode'))" })
   end)

   it("finds its library through a link, and never in the working folder", function()
      local cwd = files.temp_folder()
      for _, decoy in ipairs { "dptlua.lua", "dptlua/init.lua", "lua/dptlua/init.lua" } do
         files.write(cwd .. "/" .. decoy, "error 'decoy'")
      end
      files.write(cwd .. "/dptlua/extra.lua", "return true")
      files.write(cwd .. "/mine.lua", "return 'mine'")
      assert(lfs.link(process.executable, cwd .. "/link", true))
      local code = "print(dpt.ones{2}:numel(), require 'mine', (pcall(require, 'dptlua.extra')))"
      local result = process.run({ "./link", "-e", code }, { cwd = cwd })
      assert.equal("2\tmine\tfalse\n", process.succeeded(result).stdout)
   end)

   it("says where it looked when its library is missing", function()
      local cwd = files.temp_folder()
      process.succeeded(process.run { "cp", process.executable, cwd .. "/copy" })
      local result = process.run({ "./copy", "-e", "" }, { cwd = cwd })
      assert.equal(1, result.status)
      assert.matches(cwd .. "/lua", result.stderr, 1, true)
   end)

   it("ends at once on Ctrl-C, even in a loop that catches errors", function()
      local code = [[
         local id = io.open("/proc/self/stat"):read "n"
         os.execute("(sleep 0.2; kill -INT " .. id .. ") &")
         while true do pcall(function() while true do end end) end]]
      assert.equal(130, process.dptlua({ "-e", code }, { timeout = 30 }).status)
   end)
end)

describe("an error", function()
   local function report_of(source)
      local result = process.script(source)
      assert.equal(1, result.status)
      return result.stderr
   end

   it("at the top level is one line", function()
      assert.matches("^[^\n]*script%.lua:2: boom\n$", report_of "\nerror 'boom'")
   end)

   it("lists the script's calls, and none of the library's", function()
      local report = report_of [[
         local dpt = require "dptlua"
         local function broken()
            dpt.no_grad(function()
               local _ = dpt.ones { 2 } + dpt.ones { 3 }
            end)
         end
         broken()]]
      assert.matches(
         "^[^\n]*script%.lua:4: [^\n]*\n  from script%.lua:3\n  from script%.lua:7\n$",
         report
      )
   end)

   it("without a position still shows the line", function()
      assert.matches("boom\n  from script%.lua:1\n$", report_of "error('boom', 0)")
      assert.matches("a table value.*from script%.lua:1\n$", report_of "error {}")
      local described = "error(setmetatable({}, { __tostring = function() return 'odd' end }))"
      assert.matches("odd\n", report_of(described))
   end)

   it("from endless recursion is short", function()
      local report = report_of "local g\nlocal function f() g() end\nfunction g() f() end\nf()"
      assert.matches("stack overflow", report)
      assert.is_true(process.count(report, "\n") < 15)
   end)

   it("names a script that is missing or malformed", function()
      assert.matches("script%.lua:1: .*near", report_of "x = = 1")
      local result = process.dptlua { "absent.lua" }
      assert.equal(1, result.status)
      assert.matches("cannot open absent.lua", result.stderr, 1, true)
   end)

   it("closes the script's variables first", function()
      local result = process.script [[
         local _ <close> = setmetatable({}, { __close = function() print "closed" end })
         error "boom"]]
      assert.equal("closed\n", result.stdout)
   end)
end)

describe("dptlua on several ranks", function()
   it("shows its version once", function()
      assert.equal(1, process.count(output_of({ "--version" }, { ranks = 2 }), "dptlua"))
   end)

   it("reports wrong usage once, with status 2", function()
      local result = process.dptlua({ "--bogus" }, { ranks = 3 })
      assert.equal(2, result.status)
      assert.equal(1, process.count(result.stderr, "unknown option"))
   end)

   it("ends all ranks with the message of the one that failed", function()
      local code = "if dpt.dist.rank() == 1 then error 'only here' end dpt.dist.barrier()"
      local result = process.dptlua({ "-e", code }, { ranks = 3 })
      assert.equal(1, result.status)
      assert.equal(1, process.count(result.stderr, "only here"))
      assert.matches("rank 1", result.stderr)
   end)

   it("refuses to read a script that only rank 0 would see", function()
      local result = process.dptlua(
         { "-" },
         { ranks = 2, stdin = "require'dptlua'.dist.barrier()" }
      )
      assert.equal(2, result.status)
      assert.equal(1, process.count(result.stderr, "standard input"))
   end)
end)
