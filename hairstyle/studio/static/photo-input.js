// Photo input from the file picker, a drop, a paste and the camera.
import { $, createElement } from "./dom.js";

export function pickFile(onFile) {
  $("file").value = "";
  $("file").onchange = () => $("file").files[0] && onFile($("file").files[0]);
  $("file").click();
}

/** `onFile` also receives the drop target. */
export function acceptDropsAndPastes(onFile) {
  const setHighlight = (isEnabled) => document.body.classList.toggle("dropping", isEnabled);
  const acceptFiles = (files, target) => files[0] && onFile(files[0], target);
  addEventListener("dragover", (event) => (event.preventDefault(), setHighlight(true)));
  addEventListener("dragleave", () => setHighlight(false));
  addEventListener("drop", (event) => (event.preventDefault(), setHighlight(false), acceptFiles(event.dataTransfer.files, event.target)));
  addEventListener("paste", (event) => acceptFiles(event.clipboardData.files, document.body));
}

export async function openCamera(onFile) {
  const video = $("camera").querySelector("video");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user", width: { ideal: 1920 } } });
  video.srcObject = stream;
  $("capture").disabled = true;
  video.onplaying = () => ($("capture").disabled = false);
  $("camera").onclose = () => stream.getTracks().forEach((track) => track.stop());
  $("capture").onclick = () => {
    const canvas = createElement("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => onFile(new File([blob], "camera.jpg")), "image/jpeg", 0.95);
    $("camera").close();
  };
  $("camera").showModal();
}
