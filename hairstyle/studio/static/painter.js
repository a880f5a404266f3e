// Drawing by pointer or keyboard: the brush and the eraser edit a mask, and the comb draws strokes.
import { $, createElement } from "./dom.js";
import { loadImage } from "./images.js";

const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP = 0.02;
const OVERLAY_RGB = [255, 0, 170]; // Saturated, so that it is visible on both light and dark pixels.

export class Painter {
  /** Points are fractions of the image's size. `onMask` receives a PNG, and `onStroke` a list of points. */
  constructor({ onMask, onStroke }) {
    Object.assign(this, { onMask, onStroke, tool: "", stroke: null, cursor: [0.5, 0.2], faceWidth: 0.5, hasMask: false });
    this.mask = createElement("canvas"); // White hair on black, for the server.
    this.overlay = createElement("canvas"); // The same mask as the alpha of OVERLAY_RGB, for display.
    const canvas = $("paint");
    const getPoint = ({ clientX, clientY }) => {
      const box = canvas.getBoundingClientRect();
      return [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
    };
    canvas.onpointerdown = (event) => (canvas.setPointerCapture(event.pointerId), this.beginStroke(getPoint(event)));
    canvas.onpointermove = (event) => this.moveCursor(getPoint(event));
    canvas.onpointerup = canvas.onpointercancel = () => this.endStroke();
    canvas.onpointerleave = canvas.onblur = () => ($("cursor").hidden = true);
    canvas.onkeydown = (event) => {
      const direction = KEY_DIRECTIONS[event.key];
      if (event.key === " ") this.stroke ? this.endStroke() : this.beginStroke(this.cursor);
      else if (direction) this.moveCursor(this.cursor.map((value, axis) => Math.min(1, Math.max(0, value + KEY_STEP * direction[axis]))));
      else return;
      event.preventDefault();
    };
  }

  get lineWidth() {
    return this.tool === "comb" ? 0.012 : (this.faceWidth * $("brush").value) / 60;
  }

  setTool(tool) {
    this.tool = tool;
    $("paint").hidden = !tool;
    this.redrawCanvas();
  }

  /** Replace the mask with the server's, unless a stroke is in progress. */
  async loadMask(url, faceWidth) {
    const image = await loadImage(url);
    if (this.stroke) return;
    const { width, height } = image;
    for (const canvas of [this.mask, this.overlay, $("paint")]) Object.assign(canvas, { width, height });
    this.mask.getContext("2d").drawImage(image, 0, 0);
    const pixels = this.mask.getContext("2d").getImageData(0, 0, width, height);
    for (let offset = 0; offset < pixels.data.length; offset += 4) {
      pixels.data[offset + 3] = pixels.data[offset];
      pixels.data.set(OVERLAY_RGB, offset);
    }
    this.overlay.getContext("2d").putImageData(pixels, 0, 0);
    Object.assign(this, { faceWidth, hasMask: true });
    this.redrawCanvas();
  }

  clearMask() {
    Object.assign(this, { hasMask: false, stroke: null });
    this.redrawCanvas();
  }

  beginStroke(point) {
    if (!this.hasMask) return;
    this.stroke = [];
    this.moveCursor(point);
  }

  moveCursor(point) {
    this.cursor = point;
    Object.assign($("cursor").style, { left: `${100 * point[0]}%`, top: `${100 * point[1]}%`, width: `${100 * this.lineWidth}%` });
    $("cursor").hidden = false;
    if (!this.stroke) return;
    this.stroke.push(point);
    if (this.tool !== "comb") {
      const [segment, isBrush] = [this.stroke.slice(-2), this.tool === "brush"];
      this.drawPolyline(this.mask, segment, { strokeStyle: isBrush ? "white" : "black" });
      this.drawPolyline(this.overlay, segment, { globalCompositeOperation: isBrush ? "source-over" : "destination-out" });
    }
    this.redrawCanvas();
  }

  endStroke() {
    const { stroke } = this;
    this.stroke = null;
    if (stroke && this.tool !== "comb") this.mask.toBlob(this.onMask);
    else if (stroke?.length > 1) this.onStroke(stroke);
  }

  drawPolyline(canvas, points, style) {
    const defaults = { strokeStyle: `rgb(${OVERLAY_RGB})`, lineWidth: this.lineWidth * canvas.width, lineCap: "round", lineJoin: "round" };
    const context = Object.assign(canvas.getContext("2d"), defaults, style);
    context.beginPath();
    context.moveTo(points[0][0] * canvas.width - 0.1, points[0][1] * canvas.height); // A zero-length line is not drawn.
    for (const [x, y] of points) context.lineTo(x * canvas.width, y * canvas.height);
    context.stroke();
  }

  redrawCanvas() {
    const canvas = $("paint");
    canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
    canvas.classList.toggle("mask", this.tool !== "comb");
    if (this.tool !== "comb" && this.hasMask) canvas.getContext("2d").drawImage(this.overlay, 0, 0);
    else if (this.stroke) this.drawPolyline(canvas, this.stroke);
  }
}
