import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, ServiceUnavailableException } from '@nestjs/common';
import { Arg, Ctx, Resilient, Tool, type ToolContext, ToolError } from 'nestjs-tool-orchestrator';

interface Station {
  names: string[];
  sky: string;
  celsius: number;
  fault?: 'slow' | 'down';
}

const STATIONS: Station[] = [
  { names: ['Shanghai', '上海'], sky: 'cloudy', celsius: 9 },
  { names: ['Beijing', '北京'], sky: 'clear', celsius: -2 },
  { names: ['Tianjin', '天津'], sky: 'windy', celsius: 0 },
  { names: ['Hangzhou', '杭州'], sky: 'rain', celsius: 7, fault: 'slow' },
  { names: ['Harbin', '哈尔滨'], sky: 'snow', celsius: -19, fault: 'down' },
];

/** A simulated outside service. Every other request for Hangzhou hangs, and Harbin's station is down. */
@Injectable()
export class WeatherService {
  private slowRequests = 0;

  @Tool({ name: 'get_weather', description: 'Get the weather in a city', effect: 'read' })
  @Resilient({
    timeoutMs: 400,
    fallback: ({ city }: { city: string }) => ({ city, sky: 'unknown' }),
    // One broken station must not shut out the others.
    breaker: { key: ({ city }: { city: string }) => city },
  })
  async getWeather(@Arg('city') city: string, @Ctx() { signal }: ToolContext): Promise<object> {
    const wanted = city.trim().toLowerCase();
    const station = STATIONS.find(({ names }) => names.some((name) => wanted.startsWith(name.toLowerCase())));
    if (!station)
      throw new ToolError(
        `There is no station in ${city}. There are: ${STATIONS.map(({ names }) => names[0]).join(', ')}.`,
      );

    const hangs = station.fault === 'slow' && this.slowRequests++ % 2 === 0;
    await sleep(hangs ? 60_000 : 120, undefined, { signal });
    if (station.fault === 'down') throw new ServiceUnavailableException('The weather station is down');
    return { city, sky: station.sky, celsius: station.celsius };
  }
}
