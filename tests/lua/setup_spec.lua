--- cmake/packages.sh, on a PATH where the package tools are stand-ins that record their calls.
local files = require "support.files"
local process = require "support.process"

local SCRIPT = files.root .. "/cmake/packages.sh"

--- Runs the script on a machine that has only `programs`, given as name = shell code.
local function run(arguments, programs)
   local bin = files.temp_folder()
   for name, code in pairs(programs) do
      files.write(bin .. "/" .. name, "#!/bin/sh\n" .. code .. "\n")
      process.succeeded(process.run { "chmod", "+x", bin .. "/" .. name })
   end
   local link = 'for tool in sed tr grep env; do ln -s "$(command -v $tool)" "$1"; done'
   process.succeeded(process.run { "sh", "-c", link, "sh", bin })
   return process.run { "env", "-u", "CC", "PATH=" .. bin, SCRIPT, table.unpack(arguments) }
end

local function debian(user_id, status_lines)
   return {
      id = "echo " .. user_id,
      ["apt-get"] = 'echo "apt-get $*"',
      ["dpkg-query"] = "printf '%s\\n' " .. process.quote(status_lines),
   }
end

local SOME = {
   "installed lua-busted ",
   "config-files libcmocka-dev ",
   "installed util bsdutils, python3, lua-socket, lua5.4, g++, iproute2",
}

describe("the package set-up", function()
   it("names and installs only what is missing", function()
      local stdout = process.succeeded(run({ "install", "test" }, debian(0, SOME))).stdout
      assert.matches("^Installing the missing packages: libcmocka%-dev\n", stdout)
      assert.matches("\napt%-get install [^\n]*recommends libcmocka%-dev\n$", stdout)
   end)

   it("does nothing when all is there", function()
      local machine = debian(1000, { "installed dataset-fashion-mnist " })
      assert.equal("", process.succeeded(run({ "install", "run" }, machine)).stdout)
   end)

   it("goes through sudo when not root", function()
      local machine = debian(1000, SOME)
      machine.sudo = 'printf "sudo "; "$@"'
      assert.matches("\nsudo apt%-get install ", run({ "install", "test" }, machine).stdout)
   end)

   it("gives the command for root when there is no sudo", function()
      local result = run({ "install", "test" }, debian(1000, SOME))
      assert.equal(1, result.status)
      assert.matches("apt-get install libcmocka-dev\n", result.stderr, 1, true)
   end)

   it("leaves other systems alone", function()
      assert.equal("", process.succeeded(run({ "install", "build" }, {})).stdout)
   end)

   it("names the missing programs and packages before a plain build", function()
      local machine = debian(0, { "installed gcc " })
      machine.cc = "true"
      local result = run({ "check-tools" }, machine)
      assert.equal(1, result.status)
      assert.matches("programs are missing: cmake pkg%-config\n.* lua%-argparse", result.stderr)
      assert.equal("", result.stdout)
   end)
end)
