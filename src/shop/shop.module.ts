import { Module, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { CustomersController } from './customers.controller.js';
import { ShopDatabase } from './database.js';
import { HelpController } from './help.controller.js';
import { OrdersController } from './orders.controller.js';
import { ParcelsController } from './parcels.controller.js';
import { StaffService } from './staff.service.js';
import { WeatherService } from './weather.service.js';

@Module({
  controllers: [CustomersController, OrdersController, ParcelsController, HelpController],
  providers: [
    ShopDatabase,
    StaffService,
    WeatherService,
    { provide: APP_PIPE, useValue: new ValidationPipe({ transform: true, whitelist: true }) },
  ],
  exports: [StaffService],
})
export class ShopModule {}
