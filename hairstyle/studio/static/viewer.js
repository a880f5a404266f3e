// The main image, with its before-and-after slider, its face markers and its messages.
import { $, createElement, replaceButtons } from "./dom.js";
import { getImageUrl, loadImage } from "./images.js";

let latestRequestId = 0;

function setSplit(percent) {
  $("split").value = percent;
  $("image").style.setProperty("--split", `${percent}%`);
  $("image").style.setProperty("--split-width", `${(percent * $("image").clientWidth) / 100}px`);
}
$("split").oninput = () => setSplit($("split").value);

/** Label the image as a preview, or offer the download of `result`. */
export function setImageKind({ isPreview = false, result } = {}) {
  latestRequestId++;
  $("preview-label").hidden = !isPreview;
  $("download").hidden = !result;
  if (result) Object.assign($("download"), { href: getImageUrl(result.image), download: result.filename });
}

export function showPhoto(face) {
  setImageKind();
  $("welcome").hidden = Boolean(face);
  $("image").hidden = $("new-photo").hidden = !face;
  for (const element of [$("before"), $("after")]) face ? (element.src = getImageUrl(face.image)) : element.removeAttribute("src");
  if (face) $("image").style.setProperty("--ratio", face.width / face.height);
}

/** Images can finish loading out of order, so only the latest request is shown. `kind` is as for setImageKind. */
export async function showImage(image, kind) {
  const requestId = ++latestRequestId;
  if (!(await loadImage(image).catch(() => null)) || requestId !== latestRequestId) return;
  $("after").src = getImageUrl(image);
  setImageKind(kind);
  setSplit(0);
}

export function createFaceMarkers(faces, selectedIndex, onSelect) {
  return faces.map(({ x, y, size }, index) => {
    const button = createElement("button", { ariaLabel: `Face ${index + 1}`, ariaPressed: index === selectedIndex, onclick: () => onSelect(index) });
    Object.assign(button.style, { left: `${100 * x}%`, top: `${100 * y}%`, width: `${100 * size}%` });
    return button;
  });
}

export function showFaceMarkers(face, hidesSelected, onSelect) {
  $("faces").classList.toggle("hide-selected", hidesSelected);
  replaceButtons($("faces"), face?.faces.length > 1 ? createFaceMarkers(face.faces, face.faceIndex, onSelect) : []);
}

/** Without `text` the status is hidden. Without `progress`, 0..1, the bar is indeterminate. */
export function showStatus(text, progress) {
  $("status").hidden = !text;
  if ($("status-text").textContent !== text) $("status-text").textContent = text ?? "";
  if (progress == null) $("progress").removeAttribute("value");
  else $("progress").value = progress;
}

export function showNotice(text) {
  $("notice").hidden = !text;
  $("notice").textContent = text ?? "";
}
$("notice").onclick = () => showNotice();
