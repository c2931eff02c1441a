--- dpt.io on the files of tests/fixtures/arrays.py, and on damaged copies of them.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local json = require "dkjson"
local options = require "dptlua.options"
local process = require "support.process"

local FIXTURES = files.root .. "/tests/fixtures/arrays/"
local SHAPES = { scalar = {}, empty = { 0, 3 }, hollow = { 3, 0 } }

local folder = files.temp_folder()

local function fixture(name, given)
   return dpt.io.load(FIXTURES .. name, given)
end

local function write(bytes)
   return files.write(folder .. "/file", bytes)
end

local function assert_ramp(tensor, shape, name)
   assert.same(shape or { 7, 5, 3 }, tensor:shape(), name)
   local expected = {}
   for index = 1, tensor:numel() do
      expected[index] = (index - 1) % 101
   end
   assert.same(expected, checks.flatten(tensor), name)
end

local function assert_ramps(file, names)
   local loaded = fixture(file)
   assert.equal(names, table.concat(options.sorted_keys(loaded), " "))
   for name, tensor in pairs(loaded) do
      assert_ramp(tensor, SHAPES[name], name)
   end
end

local function refuses(path, names, ...)
   checks.refuses(function()
      dpt.io.load(path, { names = names })
   end, path, ...)
end

local function npy(descr, shape, elements, order)
   local header = ("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n"):format(
      descr,
      order or "False",
      shape
   )
   return "\x93NUMPY\1\0" .. ("<s2"):pack(header) .. elements
end

local function safetensors(header, elements)
   return ("<s8"):pack(header) .. elements
end

local function flip(bytes, position)
   return bytes:sub(1, position - 1)
      .. string.char(bytes:byte(position) ~ 1)
      .. bytes:sub(position + 1)
end

describe("io.load", function()
   for file, count in pairs { ["types.npz"] = 21, ["types.h5"] = 21, ["types.safetensors"] = 12 } do
      it("converts every type in " .. file .. " as NumPy does", function()
         local expected, loaded = json.decode(files.read(FIXTURES .. "types.json")), fixture(file)
         assert.equal(count, #options.sorted_keys(loaded))
         for name, tensor in pairs(loaded) do
            local got = { dtype = tensor:dtype(), values = tensor:totable() }
            assert.same(expected[name:sub(1, 2)], got, name)
         end
      end)
   end

   it("keeps infinities and NaN", function()
      local halves = ("<I2I2I2"):pack(0x7C00, 0xFC00, 0x7E00)
      local doubles = ("<ddd"):pack(math.huge, -math.huge, 0 / 0)
      for descr, elements in pairs { ["<f2"] = halves, ["<f8"] = doubles } do
         local values = dpt.io.load(write(npy(descr, "3,", elements))):totable()
         assert.same({ math.huge, -math.huge }, { values[1], values[2] })
         assert.is_true(values[3] ~= values[3])
      end
   end)

   it("reads each version and order of npy, whatever the file's name", function()
      for _, name in ipairs { "version1", "version2", "version3", "fortran" } do
         assert_ramp(dpt.io.load(write(files.read(FIXTURES .. name .. ".npy"))), nil, name)
      end
      assert_ramp(dpt.io.load(write(npy("|u1", "1L, 2L", "\0\1"))), { 1, 2 }, "Python 2")
   end)

   it("reads a Fortran-ordered array of many slabs", function()
      local rows, columns, elements = 50001, 3, {}
      for column = 0, columns - 1 do
         for row = 0, rows - 1 do
            elements[#elements + 1] = ("<i8"):pack((row * columns + column) % 101)
         end
      end
      local path = write(npy("<i8", rows .. ", " .. columns, table.concat(elements), "True"))
      assert_ramp(dpt.io.load(path), { rows, columns })
   end)

   it("reads stored, deflated and zip64 archives", function()
      for _, file in ipairs { "stored.npz", "deflated.npz", "zip64.npz" } do
         assert_ramps(file, "empty fortran größe/𝑥 hollow plain scalar")
      end
   end)

   it("reads safetensors, with escapes in names and fields that it doesn't know", function()
      assert_ramps("plain.safetensors", "empty größe/𝑥 hollow plain scalar")
      local header = [[{ "\u00f6\u20ac\ud835\udc65\n\"": { "more": [{ "a": "]" }],
         "shape": [2], "data_offsets": [0, 2], "dtype": "U8" } }]]
      assert_ramp(dpt.io.load(write(safetensors(header, "\0\1")))['ö€𝑥\n"'], { 2 })
   end)

   it("reads each layout and filter of HDF5", function()
      local names = "checksum compact contiguous empty enum gzip long_double lzf lzf_skipped rows "
         .. "scalar scaled tiles twelve_bits virtual"
      assert_ramps("layouts.h5", names)
      assert_ramps("user_block.h5", names)
   end)

   it("gives the fill value where nothing was written", function()
      local loaded = fixture "unwritten.h5"
      assert.same({ { 7, 7 }, { 7, 7 }, { 7, 7 } }, loaded.contiguous:totable())
      for _, name in ipairs { "chunked", "gzip", "lzf" } do
         assert.same({ { 7, 7 }, { 1, 2 }, { 7, 7 } }, loaded[name]:totable(), name)
      end
   end)

   it("follows links, but not round a loop", function()
      local names = "outside train.x train/more/y train/x train0 valid/up/x valid/y virtual"
      assert_ramps("links.h5", names)
   end)

   it("reads a read-only file that another process has locked", function()
      local path = files.write(folder .. "/locked.h5", files.read(FIXTURES .. "layouts.h5"))
      process.succeeded(process.run { "chmod", "444", path })
      local script = ("print(dpt.io.load %q.gzip:numel())"):format(path)
      local result = process.run { "flock", "--exclusive", path, process.executable, "-e", script }
      assert.equal("105\n", process.succeeded(result).stdout)
   end)

   it("reads only the named arrays, and lists the file's after a wrong name", function()
      local loaded = fixture("refused.h5", { names = { "/good" } })
      assert.same({ "/good" }, options.sorted_keys(loaded))
      assert_ramp(loaded["/good"])
      refuses(FIXTURES .. "stored.npz", { "x" }, 'no array "x"', '"fortran" f64 {7, 5, 3}, "gr')
      refuses(FIXTURES .. "fortran.npy", { "x" }, "has no name")
      for _, wrong in ipairs {
         { "good" },
         { names = "good" },
         { names = { good = true } },
         { names = { "good", other = true } },
      } do
         checks.refuses(function()
            fixture("refused.h5", wrong)
         end, "io.load")
      end
   end)
end)

describe("io.load refuses", function()
   it("an array that no tensor can hold, by name", function()
      for _, path in ipairs { FIXTURES .. "refused.npz", FIXTURES .. "refused.h5" } do
         refuses(path, { "text" }, '"text" holds text, not numbers')
         refuses(path, { "complex" }, "complex numbers")
         refuses(path, { "records" }, '"records" holds records')
         refuses(path, { "nine" }, "has 9 dimensions, and the limit is 8")
         refuses(path, { "wide" }, '"wide"', "9007199254740993 does not fit in i32")
         refuses(path, { "vast" }, "1e+300 does not fit in f32")
         refuses(path, nil, "the option names")
      end
      refuses(FIXTURES .. "refused.npz", { "objects" }, "pickled Python objects")
      refuses(FIXTURES .. "refused.h5", { "nothing" }, "has no shape")
      refuses(FIXTURES .. "refused.h5", { "dangling" }, "a link that leads nowhere")
      refuses(FIXTURES .. "refused.h5", { "virtual" }, "its source absent.h5 is missing")
      refuses(FIXTURES .. "refused.h5", { "circle" }, "a link that leads nowhere")
      local header = '{"x":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}}'
      refuses(write(safetensors(header, "\0")), nil, '"x" has the type "F8_E4M3"')
   end)

   it("a missing filter, with the package that has it", function()
      local script = [[for _, name in ipairs { "blosc", "zstd" } do
         print(select(2, pcall(dpt.io.load, %q, { names = { name } })))
      end]]
      local code = script:format(FIXTURES .. "refused.h5")
      local result =
         process.run { "env", "HDF5_PLUGIN_PATH=" .. folder, process.executable, "-e", code }
      local blosc = "blosc (32001); install the Debian package hdf5-filter-plugin-blosc-serial"
      assert.matches(blosc, process.succeeded(result).stdout, 1, true)
      assert.matches('zstd[^\n]*" %(32015%); install [^\n]*hdf5plugin', result.stdout)
   end)

   it("a header that claims something huge", function()
      refuses(FIXTURES .. "refused.h5", { "too_long" }, "2^31 - 1 a dimension")
      refuses(FIXTURES .. "refused.h5", { "petabyte" }, '"petabyte"', "memory")
      refuses(FIXTURES .. "refused.h5", { "big_chunks" }, "over the limit of 1 GB")
      refuses(FIXTURES .. "deep.h5", nil, "deeper than the limit of 32")
      refuses(write(npy("<f4", "100000, 100000", "")), nil, "is cut short", "40000000000 bytes")
      refuses(write(npy("<f4", ("9"):rep(30) .. ",", "")), nil, "is too large")
      refuses(write "\x93NUMPY\2\0\xff\xff\xff\xff{", nil, "header over the limit of 1 MB")
      refuses(write(("<i8"):pack(1 << 40) .. '{"x"'), nil, "header over the limit of 100 MB")
      refuses(write(safetensors('{"x":{"a":' .. ("["):rep(1000000), "")), nil, "damaged header")
      local long = '{"%s":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}'
      refuses(write(safetensors(long:format(("x"):rep(1025)), "\0")), nil, "limit of 1024 bytes")
   end)

   it("other files, saying which form to bring", function()
      local zip_head = "PK\3\4" .. ("\0"):rep(22) .. ("<I2I2"):pack(14, 0)
      refuses(write(zip_head .. "model/data.pkl"), nil, "a PyTorch pickle", "safetensors")
      refuses(write "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9", nil, "a PyTorch pickle", "safetensors")
      refuses(write "\x80\x02}q\x01(U\x04data", nil, "a Python pickle", "npz", "binary version")
      refuses(write "version https://git-lfs.github.com/spec/v1\n", nil, "git lfs pull")
      refuses(write "<html>", nil, "not an HDF5, npy, npz or safetensors file")
      refuses(write "", nil, "is empty")
      refuses(folder, nil, "is a folder")
      refuses(folder .. "/absent.npz", nil, "No such file")
   end)

   it("a file that is cut short anywhere", function()
      for _, name in ipairs { "fortran.npy", "deflated.npz", "plain.safetensors", "layouts.h5" } do
         local bytes = files.read(FIXTURES .. name)
         for length = #bytes - 1, 40, -(#bytes // 60) do
            refuses(write(bytes:sub(1, length)), nil, "cut short")
         end
      end
   end)

   it("a header that disagrees with what follows", function()
      refuses(write(npy("|u1", "2,", "abc")), nil, "takes 2 bytes, but there are 3")
      refuses(write(npy("|u1", "-2,", "ab")), nil, "damaged header")
      local function pair(name, shape, offsets, elements)
         local one = '"%s":{"dtype":"U8","shape":[%d],"data_offsets":[%s]}'
         local header = "{" .. one:format("a", 2, "0,2") .. "," .. one:format(name, shape, offsets)
         return write(safetensors(header .. "}", elements))
      end
      assert_ramp(dpt.io.load(pair("b", 2, "2,4", "ab\0\1")).b, { 2 })
      refuses(pair("b", 3, "2,4", "abcd"), nil, '"b" is damaged: its offsets do not fit u8 {3}')
      refuses(pair("b", 2, "1,3", "abc"), nil, '"b" is damaged: it does not start where')
      refuses(pair("b", 2, "2,4", "abcde"), nil, "goes on after its last tensor")
      refuses(pair("a", 2, "2,4", "abcd"), nil, '"a" is the name of two arrays')
   end)

   it("a flipped bit in an npz file, unless it changes nothing", function()
      for _, name in ipairs { "stored.npz", "deflated.npz" } do
         local bytes, refused = files.read(FIXTURES .. name), 0
         for position = 1, #bytes, 7 do
            local path = write(flip(bytes, position))
            local is_loaded, result = pcall(dpt.io.load, path, { names = { "plain", "fortran" } })
            if is_loaded then
               assert_ramp(result.plain)
               assert_ramp(result.fortran)
            else
               assert.matches(path, result, 1, true)
               refused = refused + 1
            end
         end
         assert.is_true(refused > 50)
      end
   end)

   it("an HDF5 shape or type that has grown beyond its array", function()
      local bytes = files.read(FIXTURES .. "layouts.h5")
      local function replace(old, new)
         return write((bytes:gsub(old:gsub("%p", "%%%0"), new)))
      end
      local shape, longer = ("<i8i8i8"):pack(7, 5, 3), ("<i8i8i8"):pack(8, 5, 3)
      refuses(replace(shape .. shape, longer .. shape), { "gzip" }, "exceeds its own largest shape")
      refuses(replace(shape, longer), { "compact" }, "its size does not fit its shape")
      refuses(replace(shape, longer), { "contiguous" }, "is cut short or damaged")
      local i32 = "\x10\x08\0\0\4\0"
      refuses(replace(i32 .. "\0", i32 .. "\2"), { "compact" }, '"compact" is damaged')
   end)

   it("a flipped bit in an HDF5 chunk that has a checksum", function()
      local path = folder .. "/checked.h5"
      dpt.io.save(path, { x = dpt.tensor({ 65, 66, 67, 68, 69 }, { dtype = "u8" }) })
      local bytes = files.read(path)
      local damaged = write(flip(bytes, (bytes:find("ABCDE", 1, true))))
      refuses(damaged, nil, '"x" is damaged: the chunk at {0} does not match its checksum')
   end)
end)

describe("io.save", function()
   local function contents(tensor)
      return { tensor:dtype(), tensor:shape(), tensor:totable() }
   end

   for _, extension in ipairs { "h5", "npz", "safetensors" } do
      it("writes ." .. extension .. " files that load again, and repeat their bytes", function()
         local named = fixture "stored.npz"
         named['quote"\\\n'], named.half = named.plain:to "i32", named.plain:to "bf16"
         local path = folder .. "/saved." .. extension
         dpt.io.save(path, named)
         local bytes, loaded = files.read(path), dpt.io.load(path)
         named.half = extension == "safetensors" and named.half or named.plain
         assert.same(options.sorted_keys(named), options.sorted_keys(loaded))
         for name, tensor in pairs(named) do
            assert.same(contents(tensor), contents(loaded[name]), name)
         end
         dpt.io.save(path, loaded)
         assert.is_true(bytes == files.read(path))
         dpt.io.save(path, {})
         assert.same({}, dpt.io.load(path))
      end)
   end

   it("writes the bytes that NumPy writes", function()
      dpt.io.save(folder .. "/saved.npy", fixture "version3.npy")
      assert.equal(files.read(FIXTURES .. "version1.npy"), files.read(folder .. "/saved.npy"))
   end)

   it("writes zeros during the pass over shapes, and refuses a tensor kept from it", function()
      local path, kept = folder .. "/shapes.npz", nil
      local Dump = dpt.nn.module "Dump"
      function Dump.forward(_, x)
         kept = x:reshape { 3 }
         dpt.io.save(path, { x = kept, y = dpt.ones { 1 } })
         return x
      end
      Dump():initialize { 3 }
      checks.refuses(function()
         dpt.io.save(path, { x = kept })
      end, "io.save: a tensor has no data")
      local loaded = dpt.io.load(path)
      assert.same({ { 0, 0, 0 }, { 1 } }, { loaded.x:totable(), loaded.y:totable() })
   end)

   it("refuses what the format cannot hold, and keeps the old file", function()
      local x, empty = dpt.zeros { 2 }, files.temp_folder()
      for _, case in ipairs {
         { "a.pt", { x = x }, "must end in .h5" },
         { "a.npy", { x = x }, "takes one tensor" },
         { "a.npz", x, "takes a table" },
         { "a.npz", { x }, "a name must be UTF-8 text" },
         { "a.npz", { x = 1 }, '"x" must be a tensor' },
         { "a.npz", { [("x"):rep(1025)] = x }, "over the limit of 1024 bytes" },
         { "a.h5", { ["a//b"] = x }, "is not a name for HDF5" },
         { "a.h5", { a = x, ["a/b"] = x }, "both an array and the group" },
         { "a.h5", { [("g/"):rep(33) .. "x"] = x }, "deeper than the limit of 32" },
         { "a.safetensors", { __metadata__ = x }, "reserves the name" },
      } do
         local path = files.write(empty .. "/" .. case[1], "old")
         checks.refuses(function()
            dpt.io.save(path, case[2])
         end, case[3])
         assert.equal("old", files.read(path))
         assert(os.remove(path))
         assert.same({}, files.list(empty))
      end
   end)
end)
