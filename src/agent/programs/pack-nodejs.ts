// Runs in a container of --nodejs-image, and copies the Node.js that runs it into the folder that it is given.
import { packNodejs } from '../nodejs.js';

const { sharedObjects } = process.report.getReport() as { sharedObjects: string[] };
await packNodejs(process.execPath, sharedObjects, process.argv[2] ?? '');
