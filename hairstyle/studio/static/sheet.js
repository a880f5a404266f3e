// The side-by-side view of selected results, and its download as a contact sheet.
import { $, createElement, createTile, replaceButtons } from "./dom.js";
import { getImageUrl, loadImage, revokeImageUrl } from "./images.js";
import { createFilenameStem } from "./results.js";
import { state } from "./state.js";

const TILE_SIZE = 640;
const CAPTION_HEIGHT = 56;
const GAP = 12;
const DEFAULT_RESULT_COUNT = 3;

/** Resolves to a PNG of `items`, each { image, name }, whose images have the same aspect ratio. */
async function renderSheet(items) {
  const images = await Promise.all(items.map((item) => loadImage(item.image)));
  const scale = TILE_SIZE / Math.max(images[0].width, images[0].height);
  const [width, height] = [images[0].width, images[0].height].map((length) => Math.round(length * scale));
  const columnCount = items.length > 3 ? Math.ceil(Math.sqrt(items.length)) : items.length;
  const rowCount = Math.ceil(items.length / columnCount);
  const canvas = createElement("canvas", { width: columnCount * (width + GAP) + GAP, height: rowCount * (height + CAPTION_HEIGHT) + GAP });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  Object.assign(context, { fillStyle: "black", font: "28px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  images.forEach((image, index) => {
    const [x, y] = [GAP + (index % columnCount) * (width + GAP), GAP + Math.floor(index / columnCount) * (height + CAPTION_HEIGHT)];
    context.drawImage(image, x, y, width, height);
    context.fillText(items[index].name, x + width / 2, y + height + CAPTION_HEIGHT / 2, width);
  });
  return new Promise((resolve) => canvas.toBlob(resolve));
}

export function openSheetDialog() {
  const items = [{ name: "Before", image: state.face.image }, ...state.results.toReversed()];
  const selection = new Set([items[0], ...state.results.slice(0, DEFAULT_RESULT_COUNT)]);
  let [sheet, latestRequestId] = [null, 0];

  function toggleItem(item) {
    if (!selection.has(item)) selection.add(item);
    else if (selection.size > 1) selection.delete(item);
    updateSheet();
  }

  async function updateSheet() {
    const requestId = ++latestRequestId;
    replaceButtons($("sheet-options"), items.map((item) => createTile(item, () => toggleItem(item), selection.has(item))));
    $("sheet-download").hidden = true;
    const image = await renderSheet(items.filter((item) => selection.has(item)));
    if (requestId !== latestRequestId) return;
    revokeImageUrl(sheet);
    $("sheet").src = getImageUrl((sheet = image));
    Object.assign($("sheet-download"), { href: $("sheet").src, download: `${createFilenameStem("sheet")}.png`, hidden: false });
  }

  $("sheet-dialog").onclose = () => {
    latestRequestId++;
    revokeImageUrl(sheet);
    $("sheet").removeAttribute("src");
    $("sheet-options").replaceChildren();
  };
  $("sheet-dialog").showModal();
  updateSheet();
}
