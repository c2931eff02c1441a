local datasets = require "support.datasets"
local dpt = require "dptlua"
local files = require "support.files"
local process = require "support.process"

local fixtures, refuses = datasets.fixtures, datasets.refuses

local function written(bytes)
   return files.write(files.temp_folder() .. "/picture.jpg", bytes)
end

--- ext4 waits for the disk when a file is overwritten, so this makes a new one.
local function rewrite(path, bytes)
   os.remove(path)
   return files.write(path, bytes)
end

local function overwrite(bytes, position, replacement)
   return bytes:sub(1, position - 1) .. replacement .. bytes:sub(position + #replacement)
end

local function crc32(bytes)
   local crc = 0xFFFFFFFF
   for index = 1, #bytes do
      crc = crc ~ bytes:byte(index)
      for _ = 1, 8 do
         crc = crc >> 1 ~ (crc & 1) * 0xEDB88320
      end
   end
   return crc ~ 0xFFFFFFFF
end

describe("dpt.image.read", function()
   local decoded = datasets.expected "decoded"
   local jpeg, png = files.read(fixtures .. "rgb.jpg"), files.read(fixtures .. "rgb.png")

   for name, expected in pairs(decoded) do
      it("gives Pillow's upright RGB for " .. name, function()
         local image = dpt.image.read(fixtures .. name)
         assert.equal("u8", image:dtype())
         -- Lossy decoders may round differently, and libtiff rounds 16 bits down.
         local is_lossy = name:find "jpe?g" or name:find "lossy"
         local tolerance = is_lossy and 2 or name == "gray_16.tif" and 1 or 0
         assert.is_true(datasets.distance(image:totable(), expected) <= tolerance)
      end)
   end

   it("goes by the content and not the name", function()
      for _, name in ipairs { "rgb.png", "palette.gif", "alpha.webp", "rgb.tif", "rgb.bmp" } do
         local image = dpt.image.read(written(files.read(fixtures .. name)))
         assert.same(decoded[name], image:totable())
      end
   end)

   it("accepts bytes after the end of an image", function()
      local expected = dpt.image.read(fixtures .. "rgb.jpg"):totable()
      assert.same(expected, dpt.image.read(written(jpeg .. "trailer")):totable())
   end)

   it("takes damaged EXIF data as upright", function()
      local turned = files.read(fixtures .. "orientation_6.jpg")
      local directory_offset = turned:find("Exif", 1, true) + 10
      local path = written(overwrite(turned, directory_offset, "\xFF\xFF\xFF\xFF"))
      assert.same({ 10, 14, 3 }, dpt.image.read(path):shape())
   end)

   it("says what a file that is no image seems to be", function()
      for bytes, cause in pairs {
         [""] = "is empty",
         ["\n<!DOCTYPE html><title>404</title>"] = "HTML",
         ["Access denied\n"] = "seems to be text",
         ["\0\1\2\3"] = "binary data",
         ["\0\0\0\28ftypavif"] = "AVIF images are not supported",
         ["P3\n1 1 255 0 0 0\n"] = "plain-text PPM images are not supported",
      } do
         local path = written(bytes)
         refuses({ path, cause }, dpt.image.read, path)
      end
   end)

   it("refuses a file that is cut short anywhere", function()
      local path = written ""
      for _, name in ipairs { "rgb.jpg", "progressive.jpg", "rgb.png" } do
         local bytes = files.read(fixtures .. name)
         for length = #bytes - 3, 8, -7 do
            refuses({ path, "truncated" }, dpt.image.read, rewrite(path, bytes:sub(1, length)))
         end
      end
   end)

   it("refuses the other formats too when they are cut short", function()
      local path = written ""
      local names = { "lossy.webp", "rgb.tif", "jpeg.tif", "rgb.bmp", "palette.gif", "gray_16.pgm" }
      for _, name in ipairs(names) do
         local bytes = files.read(fixtures .. name)
         for length = #bytes - 4, 18, -7 do
            rewrite(path, bytes:sub(1, length))
            refuses({ path, "truncated" }, dpt.image.read, path)
         end
      end
   end)

   it("gives an image or names the file, whichever bytes are damaged", function()
      local path, refusals = written "", 0
      math.randomseed(1)
      for _, name in ipairs(files.list(fixtures)) do
         local bytes = files.read(fixtures .. name)
         for _ = 1, decoded[name] and 40 or 0 do
            local damaged = overwrite(bytes, math.random(#bytes), string.char(math.random(0, 255)))
            local is_read, result = pcall(dpt.image.read, rewrite(path, damaged))
            assert.is_truthy(is_read and result:size(3) == 3 or result:find(path, 1, true))
            refusals = refusals + (is_read and 0 or 1)
         end
      end
      assert.is_true(refusals > 100)
   end)

   it("reads a PPM header with comments, and scales by its maximum", function()
      local image = dpt.image.read(written "P6 # by hand\n2 1\n15\n\0\5\15\3\2\1")
      assert.same({ { { 0, 85, 255 }, { 51, 34, 17 } } }, image:totable())
   end)

   it("names the kinds that it lacks", function()
      local precision = jpeg:find("\xFF\xC0", 1, true) + 4
      refuses("12-bit JPEG", dpt.image.read, written(overwrite(jpeg, precision, "\12")))
      local bmp = files.read(fixtures .. "palette.bmp")
      refuses("run-length BMP", dpt.image.read, written(overwrite(bmp, 31, "\1")))
      refuses("animated WebP", dpt.image.read, fixtures .. "animated.webp")
      refuses("floating-point", dpt.image.read, fixtures .. "float.tif")
   end)

   it("refuses damaged pixel data", function()
      refuses("cannot decode the JPEG", dpt.image.read, written(jpeg:sub(1, -40) .. "\xFF\xD9"))
      refuses("cannot decode the PNG", dpt.image.read, written(overwrite(png, 100, "damage")))
   end)

   it("refuses a header that claims a huge image", function()
      local frame = jpeg:find("\xFF\xC0", 1, true)
      local huge_jpeg = overwrite(jpeg, frame + 5, string.pack(">I2I2", 60000, 50000))
      refuses("60000 x 50000 is too large", dpt.image.read, written(huge_jpeg))

      local header = "IHDR" .. string.pack(">I4I4BBBBB", 2000000000, 3, 8, 2, 0, 0, 0)
      local huge_png = overwrite(png, 13, header .. string.pack(">I4", crc32(header)))
      refuses("3 x 2000000000 is too large", dpt.image.read, written(huge_png))

      local function refuses_huge(name, position, sides)
         local huge = overwrite(files.read(fixtures .. name), position, sides)
         refuses("16000 x 16000 is too large", dpt.image.read, written(huge))
      end
      refuses_huge("rgb.bmp", 19, string.pack("<I4I4", 16000, 16000))
      refuses_huge("palette.gif", 7, string.pack("<I2I2", 16000, 16000))
      refuses_huge("lossy.webp", 27, string.pack("<I2I2", 16000, 16000))
      refuses_huge("rgb.ppm", 4, "16000 16000 255 ")
      refuses_huge("rgb.tif", 19, string.pack("<I4 I2I2I4I4", 16000, 257, 4, 1, 16000))
   end)

   it("refuses what is not a file, without waiting on a pipe", function()
      local folder = files.temp_folder()
      refuses({ folder .. "/none.png", "No such file" }, dpt.image.read, folder .. "/none.png")
      refuses("is a folder", dpt.image.read, folder)
      process.succeeded(process.run { "mkfifo", folder .. "/pipe" })
      refuses("not a regular file", dpt.image.read, folder .. "/pipe")
      refuses("image.read: the path", dpt.image.read, {})
   end)
end)

describe("dpt.image.write", function()
   local folder = files.temp_folder()

   it("writes colour and gray without loss", function()
      local image = dpt.image.read(fixtures .. "rgb.png")
      dpt.image.write(folder .. "/rgb.PNG", image)
      assert.same(image:totable(), dpt.image.read(folder .. "/rgb.PNG"):totable())
      dpt.image.write(folder .. "/gray.png", dpt.tensor({ { { 7 }, { 250 } } }, { dtype = "u8" }))
      local gray = dpt.image.read(folder .. "/gray.png")
      assert.same({ { { 7, 7, 7 }, { 250, 250, 250 } } }, gray:totable())
   end)

   it("refuses other names, types and shapes, and says why it cannot write", function()
      local function zeros(shape)
         return dpt.zeros(shape, { dtype = "u8" })
      end
      local path = folder .. "/refused.png"
      refuses("does not end in .png", dpt.image.write, folder .. "/a.jpg", zeros { 2, 2, 3 })
      refuses("must be u8", dpt.image.write, path, dpt.zeros { 2, 2, 3 })
      refuses("height x width x 1 or 3", dpt.image.write, path, zeros { 2, 2 })
      refuses("height x width x 1 or 3", dpt.image.write, path, zeros { 2, 2, 4 })
      refuses("has no pixels", dpt.image.write, path, zeros { 0, 2, 3 })
      assert.is_false(files.exists(path))
      local lost = folder .. "/none/a.png"
      refuses({ lost, "No such file" }, dpt.image.write, lost, zeros { 2, 2, 3 })
   end)

   it("refuses a tensor kept from the pass over shapes, rather than write it black", function()
      local kept
      local Keep = dpt.nn.module "Keep"
      function Keep.forward(_, x)
         kept = x:reshape({ 2, 2, 3 }):to "u8"
         return x
      end
      Keep():initialize { 12 }
      refuses("has no data", dpt.image.write, folder .. "/kept.png", kept)
   end)
end)
