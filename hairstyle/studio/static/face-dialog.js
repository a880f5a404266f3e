// The dialog that selects one face of a reference photo.
import { $ } from "./dom.js";
import { getImageUrl } from "./images.js";
import { createFaceMarkers } from "./viewer.js";

/** Resolves to the face's index, or to null if the dialog is closed. */
export function promptForFaceIndex(photo) {
  const dialog = $("face-dialog");
  let selectedIndex = null;
  dialog.querySelector("img").src = getImageUrl(photo.image);
  dialog.querySelector(".face-markers").replaceChildren(...createFaceMarkers(photo.faces, null, (index) => ((selectedIndex = index), dialog.close())));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => (dialog.querySelector("img").removeAttribute("src"), resolve(selectedIndex));
  });
}
